<!-- The files that streaming servers publish. -->
<script lang="ts">
  import Trash from '@lucide/svelte/icons/trash-2';
  import { api, ok, upload, type Schemas } from '$lib/api';
  import { confirm } from '$lib/confirm.svelte';
  import IconButton from '$lib/editing/IconButton.svelte';
  import { bytes } from '$lib/format';
  import { Resource } from '$lib/resource.svelte';
  import { session } from '$lib/session.svelte';
  import { Task } from '$lib/task.svelte';
  import { Button, Card, ErrorNotice, Field, FilePicker, Loaded, Progress, Table, Time } from '$lib/ui';

  /** The content folders that virtual servers name. */
  let { folders }: { folders: string[] } = $props();

  const PAGE_SIZE = 50;
  const task = new Task();
  let cursors = $state.raw<string[]>([]);
  let chosen = $state<string>();
  let within = $state('');
  let sent = $state<number>();
  const folder = $derived(folders.find((it) => it === chosen) ?? folders[0]);
  const files = new Resource(() =>
    ok(api.GET('/api/v1/content', { params: { query: { cursor: cursors.at(-1), limit: PAGE_SIZE } } })),
  );

  async function publish(file: File) {
    const parts = [...within.split('/').map((part) => part.trim()), file.name].filter(Boolean);
    await task.run(async () => {
      // The browser would resolve it, and send the file to another route.
      if (parts.includes('..')) throw new Error('A subfolder cannot be “..”.');
      const path = `/api/v1/content/${folder}/${parts.map(encodeURIComponent).join('/')}`;
      await upload('PUT', path, file, { onProgress: (share) => (sent = share) });
    }, `${file.name} is published`);
    sent = undefined;
    await files.reload();
  }

  async function withdraw({ folder, path }: Schemas['ContentFile']) {
    const question = { title: `Delete ${path}?`, body: 'It is gone at once, and no backup holds it.' };
    if (!(await confirm({ ...question, action: 'Delete', danger: true }))) return;
    const params = { path: { folder, path } };
    await task.run(() => ok(api.DELETE('/api/v1/content/{folder}/{path}', { params })), `${path} is deleted`);
    await files.reload();
  }
</script>

{#if folders.length || cursors.length || files.data?.items.length}
  <Card title="Content" description="An upload is published at once, and replaces a file of the same name.">
    {#if folder && session.can('config:write')}
      <div class="grid" style:--column="16rem">
        <Field label="Folder">
          <select bind:value={() => folder, (to) => (chosen = to)}>
            {#each folders as name (name)}<option value={name}>{name}</option>{/each}
          </select>
        </Field>
        <Field label="Subfolder">
          <input type="text" spellcheck="false" autocomplete="off" placeholder="None" bind:value={within} />
        </Field>
      </div>
      <FilePicker label="Publish a file" disabled={task.busy} onfile={publish} />
      {#if sent !== undefined}<Progress value={sent} label="Uploading" />{/if}
    {/if}
    <ErrorNotice error={task.error} />
    <Loaded resource={files} isEmpty={({ items }) => !items.length && !cursors.length}>
      {#snippet children({ items, next_cursor: next })}
        <Table label="Published files">
          <thead>
            <tr>
              <th>Folder</th>
              <th>File</th>
              <th>Changed</th>
              <th class="num">Size</th>
              <th><span class="visually-hidden">Actions</span></th>
            </tr>
          </thead>
          <tbody>
            {#each items as file (`${file.folder}/${file.path}`)}
              <tr>
                <td>{file.folder}</td>
                <td class="mono">{file.path}</td>
                <td><Time value={file.modified} /></td>
                <td class="num">{bytes(file.bytes)}</td>
                <td class="num">
                  {#if session.can('config:write')}
                    <IconButton icon={Trash} label="Delete {file.path}" onclick={() => withdraw(file)} />
                  {/if}
                </td>
              </tr>
            {/each}
          </tbody>
        </Table>
        {#if next || cursors.length}
          <div class="row">
            <Button size="small" disabled={!cursors.length} onclick={() => (cursors = cursors.slice(0, -1))}
              >Previous</Button
            >
            <Button size="small" disabled={!next} onclick={() => next && (cursors = [...cursors, next])}>Next</Button>
          </div>
        {/if}
      {/snippet}
      {#snippet empty()}<p class="muted">No files yet.</p>{/snippet}
    </Loaded>
  </Card>
{/if}

<style>
  td {
    vertical-align: middle;
  }
</style>
