<script lang="ts">
  import { api, ok } from '$lib/api';
  import { Resource } from '$lib/resource.svelte';
  import { Button, Card, Field, Loaded, Page, Steps } from '$lib/ui';
  import Choices from '../ca/Choices.svelte';
  import AdministratorForm from './AdministratorForm.svelte';
  import RestoreForm from './RestoreForm.svelte';
  import { STEPS } from './steps';

  const WAYS = [
    { id: 'new', label: 'Start afresh', hint: 'Create the first administrator.' },
    { id: 'restore', label: 'Restore a backup', hint: 'Take over from another box.' },
  ] as const;

  const setup = new Resource(() => ok(api.GET('/api/v1/setup')));
  let way = $state<'new' | 'restore'>('new');
  let code = $state('');
</script>

{#snippet codeField(error: string | undefined)}
  <Field
    label="Set-up code"
    hint={setup.data?.appliance
      ? 'The box shows it on its screen and its serial port.'
      : 'Margay printed it when it started, under this page’s address.'}
    {error}
  >
    <input class="mono" required maxlength="64" autocomplete="off" spellcheck="false" bind:value={code} />
  </Field>
{/snippet}

<div class="sheet">
  <Page title="Set up Margay" description="Four short steps lead to your first decrypted connection.">
    <Loaded resource={setup}>
      {#snippet children({ needed })}
        {#if needed}
          <div class="stack">
            <Steps steps={STEPS} current={0} />
            <Card>
              <div class="stack">
                <Choices legend="How to begin" options={WAYS} bind:value={way} />
                {#if way === 'new'}<AdministratorForm {code} {codeField} />{:else}<RestoreForm
                    {code}
                    {codeField}
                  />{/if}
              </div>
            </Card>
          </div>
        {:else}
          <Card title="This box is set up already"><Button variant="primary" href="/">Open the console</Button></Card>
        {/if}
      {/snippet}
    </Loaded>
  </Page>
</div>

<style>
  .sheet {
    width: 100%;
    max-width: 42rem;
    margin: 0 auto;
    padding: var(--s5) var(--s4);
  }
</style>
