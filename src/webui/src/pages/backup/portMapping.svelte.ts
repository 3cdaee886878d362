import { ApiError, type Schemas } from '$lib/api';

/** Which of this box's ports stand for a backup's. The API asks by refusing a restore, before it changes anything. */
export class PortMapping {
  theirs = $state.raw<Schemas['BackupPort'][]>([]);
  ours = $state.raw<Schemas['BoxPort'][]>([]);
  chosen = $state<Record<string, string>>({});

  /** Undefined until the API has asked. */
  get map(): Record<string, string> | undefined {
    return this.theirs.length ? { ...this.chosen } : undefined;
  }

  get query(): Record<string, string> {
    return this.map ? { port_map: JSON.stringify(this.map) } : {};
  }

  choose(theirs: string, ours: string): void {
    this.chosen[theirs] = ours;
  }

  /** Takes the question from the restore's refusal, if it has one. */
  async during<T>(restore: Promise<T>): Promise<T> {
    try {
      return await restore;
    } catch (error) {
      if (!(error instanceof ApiError) || error.code !== 'ports_differ') throw error;
      this.theirs = error.problem.backup_ports ?? [];
      this.ours = error.problem.box_ports ?? [];
      const isHere = (name: string) => this.ours.some((port) => port.name === name);
      this.chosen = Object.fromEntries(this.theirs.map(({ name }) => [name, isHere(name) ? name : '']));
      throw error;
    }
  }
}
