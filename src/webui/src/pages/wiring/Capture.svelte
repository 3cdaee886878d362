<!-- The on-demand capture: its form, its progress and its file. -->
<script lang="ts">
  import { api, ApiError, ok, type Schemas } from '$lib/api';
  import { complaint, splitWords } from '$lib/editing/fields';
  import { bytes, duration } from '$lib/format';
  import { Resource } from '$lib/resource.svelte';
  import { Task } from '$lib/task.svelte';
  import { Button, Card, ErrorNotice, Field, Loaded, Notice, Progress, Time } from '$lib/ui';

  const FILTERS = [
    ['clients', 'Clients', '10.1.0.0/16'],
    ['names', 'Server names', '.example.com'],
    ['destinations', 'Destinations', '192.0.2.7'],
    ['ports', 'Ports', '443'],
  ] as const;
  const ENDINGS: Record<string, string | undefined> = {
    bytes: 'It reached its size limit.',
    time: 'Its time ran out.',
  };

  const status = new Resource(() => ok(api.GET('/api/v1/capture')), { refreshSeconds: 2 });
  const task = new Task();
  const form = $state({ clients: '', names: '', destinations: '', ports: '', seconds: 60, megabytes: 100 });

  async function start() {
    const ports = splitWords(form.ports);
    if (!ports.every((port) => /^\d+$/.test(port))) {
      const detail = 'Ports are numbers, like 443, 8443.';
      throw new ApiError(422, { detail, errors: [{ field: 'ports', detail }] });
    }
    const [clients, names, destinations] = [form.clients, form.names, form.destinations].map(splitWords);
    const filter = { clients, names, destinations, ports: ports.map(Number) };
    await ok(api.POST('/api/v1/capture', { body: { filter, seconds: form.seconds, max_bytes: form.megabytes * 1e6 } }));
    await status.reload();
  }

  function submit(event: SubmitEvent) {
    event.preventDefault();
    if (!task.busy) void task.run(start);
  }

  async function stop() {
    await ok(api.POST('/api/v1/capture/stop')).finally(status.reload);
  }

  function matching(filter: Schemas['CaptureFilter']): string {
    const parts = FILTERS.flatMap(([key, label]) =>
      filter[key]?.length ? `${label.toLowerCase()} ${filter[key].join(', ')}` : [],
    );
    return parts.join('; ') || 'every decrypted flow';
  }
</script>

<Card title="Capture" description="The plaintext of matching flows, for Wireshark. Each step is audited.">
  {#snippet actions()}<Button href="/log">All captures</Button>{/snippet}
  <Loaded resource={status}>
    {#snippet children({ capture })}
      {#if capture}
        {@const running = capture.state === 'running'}
        <Notice
          tone={running ? 'warn' : capture.error ? 'bad' : 'good'}
          title="{running ? 'Capturing' : 'Captured'} {matching(capture.filter)}"
        >
          <p>
            {bytes(capture.bytes)}, begun <Time value={capture.started} relative />.
            {running
              ? `It ends at ${bytes(capture.max_bytes)} or after ${duration(capture.seconds)}.`
              : (capture.error ?? ENDINGS[capture.stopped_by ?? ''])}
          </p>
          {#snippet actions()}
            {#if running}<Button busy={task.busy} onclick={() => task.run(stop)}>Stop</Button>{/if}
            <!-- A plain link, so that the browser streams it to disk. -->
            <Button href="/api/v1/captures/{encodeURIComponent(capture.file)}" download={capture.file}>Download</Button>
          {/snippet}
        </Notice>
        {#if running}<Progress label="Share of the size limit" value={capture.bytes / capture.max_bytes} />{/if}
      {/if}
      {#if capture?.state !== 'running'}
        <form class="stack" onsubmit={submit}>
          <div class="grid" style:--column="140px">
            {#each FILTERS as [key, label, example] (key)}
              <Field {label} hint="Like {example}" error={complaint(task.error, key)}>
                <input type="text" spellcheck="false" autocomplete="off" placeholder="Any" bind:value={form[key]} />
              </Field>
            {/each}
            <Field label="Time limit (s)" error={complaint(task.error, 'seconds')}>
              <input type="number" min="1" max="3600" required bind:value={form.seconds} />
            </Field>
            <Field label="Size limit (MB)" error={complaint(task.error, 'max_bytes')}>
              <input type="number" min="1" max="1073" required bind:value={form.megabytes} />
            </Field>
          </div>
          <div><Button type="submit" variant="primary" busy={task.busy}>Start capture</Button></div>
        </form>
      {/if}
      <ErrorNotice error={task.error} />
    {/snippet}
  </Loaded>
</Card>
