<script lang="ts">
  import { api, ok } from '$lib/api';
  import { fleet } from '$lib/fleet/fleet.svelte';
  import { Task } from '$lib/task.svelte';
  import { Checkbox, Field, Notice } from '$lib/ui';
  import FormDialog from '$lib/ui/FormDialog.svelte';
  import OwnName from './OwnName.svelte';

  let { onclose }: { onclose: () => void } = $props();

  const task = new Task();
  let token = $state('');
  let name = $state(fleet.data?.node ?? '');
  let url = $state(location.origin);
  let discardsLog = $state(false);

  async function join() {
    // A mail program may have wrapped the token.
    const body = { token: token.replace(/\s/g, ''), name, url, discard_flow_log: discardsLog };
    await ok(api.POST('/api/v1/fleet/join', { body }));
    // The session has gone with this box's accounts.
    location.reload();
  }
</script>

<FormDialog title="Join a fleet" action="Join the fleet" danger {task} submit={join} {onclose}>
  <Notice tone="warn">
    The fleet’s accounts, configuration and destinations replace this box’s. Afterwards, sign in with an account of the
    fleet.
  </Notice>
  <Field label="Token" error={task.error?.fields.token}>
    <textarea class="mono" rows="3" required spellcheck="false" bind:value={token}></textarea>
  </Field>
  <OwnName bind:name bind:url error={task.error} />
  <Checkbox
    label="Delete this box’s flow log"
    hint="A box that has logged flows cannot join otherwise. A backup can keep them."
    bind:checked={discardsLog}
  />
</FormDialog>
