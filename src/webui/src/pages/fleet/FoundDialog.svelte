<script lang="ts">
  import { api, ok } from '$lib/api';
  import { fleet } from '$lib/fleet/fleet.svelte';
  import { Task } from '$lib/task.svelte';
  import { Field } from '$lib/ui';
  import FormDialog from '$lib/ui/FormDialog.svelte';
  import PemField from '$lib/ui/PemField.svelte';
  import OwnName from './OwnName.svelte';

  let { onclose }: { onclose: () => void } = $props();

  const task = new Task();
  const errors = $derived(task.error?.fields ?? {});
  const database = $state({ host: '', port: 5432, name: 'margay', user: '', password: '', ca: '' });
  let name = $state(fleet.data?.node ?? '');
  let url = $state(location.origin);

  async function found() {
    const body = { database: { ...database, host: database.host.trim() }, name, url };
    fleet.adopt(await ok(api.POST('/api/v1/fleet', { body })));
  }
</script>

<FormDialog title="Found a fleet" action="Found the fleet" done="The fleet is founded" {task} submit={found} {onclose}>
  <p>Changes wait while the data moves to the database. Traffic goes on. There is no way back but a backup.</p>
  <div class="grid" style:--column="11rem">
    <Field label="PostgreSQL host" hint="As every node reaches it." error={errors['database.host']}>
      <input class="mono" required spellcheck="false" autocapitalize="none" bind:value={database.host} />
    </Field>
    <Field label="Port" error={errors['database.port']}>
      <input type="number" required min="1" max="65535" bind:value={database.port} />
    </Field>
    <Field label="User" hint="The database’s owner, with CREATEROLE." error={errors['database.user']}>
      <input required maxlength="63" autocomplete="off" autocapitalize="none" bind:value={database.user} />
    </Field>
    <Field label="Password" hint="It is used once, and not kept." error={errors['database.password']}>
      <input type="password" autocomplete="new-password" bind:value={database.password} />
    </Field>
  </div>
  <Field label="Database name" hint="It must be empty." error={errors['database.name']}>
    <input required maxlength="63" autocapitalize="none" bind:value={database.name} />
  </Field>
  <PemField
    label="The server’s CA"
    hint="Only a server on loopback may go without TLS."
    error={errors['database.ca']}
    bind:value={database.ca}
  />
  <OwnName bind:name bind:url error={task.error} />
</FormDialog>
