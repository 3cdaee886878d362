<!-- On every page, since after a change of address the user signs in afresh and must find the button. -->
<script lang="ts">
  import { untrack } from 'svelte';
  import Timer from '$lib/draft/Timer.svelte';
  import { session } from '$lib/session.svelte';
  import { Task } from '$lib/task.svelte';
  import { showError } from '$lib/toast.svelte';
  import { Button } from '$lib/ui';
  import Bar from '$lib/ui/Bar.svelte';
  import { appliance } from './appliance.svelte';

  const task = new Task();
  const trial = $derived(appliance.trial);
  const hosts = $derived(
    (trial?.management.addresses ?? [])
      .map((address) => address.split('/')[0].toLowerCase())
      .filter((host) => /^[\da-f.:]+$/.test(host))
      .map((host) => (host.includes(':') ? `[${host}]` : host)),
  );
  const isElsewhere = $derived(!hosts.includes(location.hostname));
  const port = location.port && `:${location.port}`;

  $effect(() => (appliance.present && session.can('config:read') ? untrack(() => appliance.watch()) : undefined));

  async function confirm(serial: number) {
    await task.run(() => appliance.confirm(serial), 'The new settings are confirmed');
    if (task.error) showError(task.error);
  }
</script>

{#if trial}
  {@const { serial } = trial}
  <Bar label="System settings on trial" urgent>
    <div>
      <p>
        <strong>New system settings are on trial.</strong>
        <Timer deadline={trial.deadline}>
          {#snippet running(left)}Unless confirmed, they revert in {@render left()}.{/snippet}
          Their time is up. Unless they were confirmed, the old ones are back.
        </Timer>
      </p>
      {#if isElsewhere && hosts.length}
        <p>
          If this page loses the box, sign in and confirm at
          {#each hosts as host, at (at)}{at ? ' or ' : ''}<a href="https://{host}{port}/appliance?tab=management"
              >https://{host}{port}/</a
            >{/each}
        </p>
      {:else if isElsewhere && appliance.error}
        <p>The box’s screen and your DHCP server have its new address. Sign in there to confirm.</p>
      {/if}
    </div>
    {#if session.can('admin') && serial !== undefined}
      <Button variant="primary" busy={task.busy} onclick={() => confirm(serial)}>Keep these settings</Button>
    {/if}
  </Bar>
{/if}
