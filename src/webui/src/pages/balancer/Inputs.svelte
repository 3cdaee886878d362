<!-- Some settings of one table, side by side. -->
<script lang="ts">
  import type { Snippet } from 'svelte';
  import type { ApiError } from '$lib/api';
  import type { Tree } from '$lib/draft/tree';
  import { settingAt, type Setting } from '$lib/settings/schema';
  import SettingInput from '$lib/settings/SettingInput.svelte';
  import { KIND_HELP } from './wording';

  interface Props {
    /** Like `pools.health`. */
    section: string;
    keys: string[];
    table: Tree;
    error?: ApiError;
    children?: Snippet;
  }
  let { section, keys, table = $bindable(), error, children }: Props = $props();

  const own = $derived(new RegExp(`^${section.replaceAll('.', '\\.(?:\\d+\\.)?')}\\.(?:\\d+\\.)?`));
  const errors = $derived(
    Object.fromEntries(Object.entries(error?.fields ?? {}).map(([path, detail]) => [path.replace(own, ''), detail])),
  );

  function described(key: string) {
    const setting = settingAt(`${section}.${key}`);
    if (setting.id === 'virtual_servers.kind')
      return { ...setting, help: KIND_HELP[String(table.kind ?? 'tls')] ?? '' };
    // The form shows only the settings of the chosen kind, so their help need not name it.
    const kind = /^(?:DSR|TLS|Stream|TLS and stream|HTTP): (.)/;
    return { ...setting, help: setting.help.replace(kind, (_, first: string) => first.toUpperCase()) };
  }

  /** A choice that is put back to its default is left out, so that the diff shows only what the user chose. */
  function set({ key, kind, fallback }: Setting, value: unknown) {
    const isDefault = (kind === 'switch' || kind === 'choice') && value === fallback;
    table = { ...table, [key]: isDefault ? undefined : value };
  }
</script>

<div class="inputs">
  {#each keys as key (key)}
    {@const setting = described(key)}
    <div class={{ whole: setting.kind === 'switch' || setting.kind === 'tables' }}>
      <SettingInput {setting} path={key} {errors} value={table[key]} onchange={(to) => set(setting, to)} />
    </div>
  {/each}
  {@render children?.()}
</div>

<style>
  .inputs {
    display: grid;
    grid-template-columns: repeat(auto-fill, minmax(min(100%, 17rem), 1fr));
    align-items: start;
    gap: var(--s4);
  }
  .whole {
    grid-column: 1 / -1;
  }
</style>
