<script lang="ts">
  import { api, ok } from '$lib/api';
  import { bytes } from '$lib/format';
  import { Resource } from '$lib/resource.svelte';
  import { Badge, Button, Card, Empty, Loaded, Table, Time } from '$lib/ui';

  const captures = new Resource(() => ok(api.GET('/api/v1/captures')), { refreshSeconds: 15 });
  // A plain link, so that the browser streams gigabytes to disk.
  const address = (name: string) => `/api/v1/captures/${encodeURIComponent(name)}`;
</script>

<Card
  title="Captures"
  description="Decrypted traffic for Wireshark. It can hold passwords, so each download is audited."
>
  <Loaded resource={captures} isEmpty={(page) => !page.items.length}>
    {#snippet children(page)}
      <Table label="Captures">
        <thead>
          <tr>
            <th>File</th>
            <th>Last written</th>
            <th class="num">Size</th>
            <th><span class="visually-hidden">Actions</span></th>
          </tr>
        </thead>
        <tbody>
          {#each page.items as capture (capture.name)}
            <tr>
              <td>
                <span class="mono">{capture.name}</span>
                {#if capture.growing}<Badge tone="info">Being written</Badge>{/if}
              </td>
              <td><Time value={capture.modified} /></td>
              <td class="num">{bytes(capture.bytes)}</td>
              <td class="num">
                <Button
                  size="small"
                  aria-label="Download {capture.name}"
                  href={address(capture.name)}
                  download={capture.name}
                >
                  Download
                </Button>
              </td>
            </tr>
          {/each}
        </tbody>
      </Table>
    {/snippet}
    {#snippet empty()}
      <Empty title="No captures">
        Start one on the <a href="/wiring">Wiring page</a>. They also appear while the mirror writes to a file named
        <code>output:NAME</code>. A mirror at another path is not offered.
      </Empty>
    {/snippet}
  </Loaded>
</Card>
