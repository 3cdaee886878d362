<!-- The few settings in which a node may differ from the fleet. -->
<script lang="ts">
  import { api, ok } from '$lib/api';
  import { Resource } from '$lib/resource.svelte';
  import { session } from '$lib/session.svelte';
  import { Code, Dialog, Field, Loaded, Notice } from '$lib/ui';
  import FormDialog from '$lib/ui/FormDialog.svelte';

  let { name, onclose }: { name: string; onclose: () => void } = $props();

  const HINT = 'JSON, like {"workers": 4}: listeners, ports, workers and paths. Null is the default.';
  const about = $derived({ params: { path: { name } } });
  const title = $derived(`Own settings of ${name}`);
  const settings = new Resource(() => ok(api.GET('/api/v1/fleet/nodes/{name}/settings', about)));
  let text = $derived(settings.data ? JSON.stringify(settings.data.own, null, 2) : '');

  async function save() {
    if (!settings.data) throw new Error('The present settings have not been read.');
    await ok(api.PUT('/api/v1/fleet/nodes/{name}/settings', { ...about, body: { own: JSON.parse(text || '{}') } }));
  }
</script>

{#snippet form()}
  <Loaded resource={settings}>
    {#snippet children({ in_step })}
      <p>In all else it follows the fleet’s configuration.</p>
      {#if !in_step}<Notice tone="warn">It does not have the newest revision, or these settings, yet.</Notice>{/if}
      {#if session.can('admin')}
        <Field label="Settings" hint={HINT}>
          <textarea class="mono" rows="12" spellcheck="false" bind:value={text}></textarea>
        </Field>
      {:else}
        <Code {text} />
      {/if}
    {/snippet}
  </Loaded>
{/snippet}

{#if session.can('admin')}
  <FormDialog {title} action="Save" done="{name} takes them in a rollout" submit={save} {onclose} children={form} />
{:else}
  <Dialog open {title} {onclose} children={form} />
{/if}
