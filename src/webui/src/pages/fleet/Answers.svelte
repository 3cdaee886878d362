<!-- Takes the certificates that the site's own PKI made of the nodes' requests. -->
<script lang="ts">
  import { api, ok } from '$lib/api';
  import { Task } from '$lib/task.svelte';
  import { Button, ErrorNotice, FilePicker } from '$lib/ui';
  import { encoded } from '../ca/authority';
  import { about, type Root } from './roots';

  let { root, onchange }: { root: Root; onchange: () => unknown } = $props();

  const task = new Task();
  let files = $state.raw<File[]>([]);

  const add = (file: File) => (files = [...files.filter((other) => other.name !== file.name), file]);

  async function send() {
    const body = { files: await Promise.all(files.map(encoded)) };
    await ok(api.POST('/api/v1/fleet/ca/{id}/answers', { ...about(root), body }));
    files = [];
    onchange();
  }
</script>

<p>
  Have your PKI sign each request as a subordinate CA. Add the answers and every certificate above them, in any order:
  PEM, DER or PKCS#7.
</p>
<FilePicker label="Add a file" onfile={add} />
<ErrorNotice error={task.error} />
{#if files.length}
  <div class="row">
    <Button variant="primary" busy={task.busy} onclick={() => task.run(send)}>Hand them to the nodes</Button>
    <Button variant="ghost" onclick={() => (files = [])}>Clear</Button>
    <span class="mono truncate">{files.map(({ name }) => name).join(', ')}</span>
  </div>
{/if}
