<script lang="ts">
  import More from '$lib/editing/More.svelte';
  import { Checkbox, Field } from '$lib/ui';
  import { type RuleForm, toRule } from './form';
  import OutputChoice from '$lib/draft/OutputChoice.svelte';
  import { options } from './rules';

  let { form = $bindable(), error }: { form: RuleForm; error: (setting: string) => string | undefined } = $props();
</script>

<More summary="Options" used={options(toRule(form, { action: form.action })).length > 0}>
  <div class="grid">
    {#if form.action === 'inspect'}
      <Field label="Plaintext goes to" error={error('outputs')}>
        <select bind:value={form.outputs}>
          <option value="all">All outputs and loops</option>
          <option value="chosen">Only those chosen below</option>
          <option value="none">No output</option>
        </select>
      </Field>
      <Field label="Lowest TLS version" error={error('min_tls')}>
        <select bind:value={form.min_tls}>
          <option value={null}>The default</option>
          <option value="1.2">TLS 1.2</option>
          <option value="1.3">TLS 1.3</option>
        </select>
      </Field>
      <Field label="If the server's certificate is bad" error={error('bad_origin')}>
        <select bind:value={form.bad_origin}>
          <option value={null}>The default (refuse)</option>
          <option value="refuse">Refuse the connection</option>
          <option value="warn">Let the client show its own warning</option>
        </select>
      </Field>
    {/if}
    <Field label="Revocation checks" error={error('revocation')}>
      <select bind:value={form.revocation}>
        <option value={null}>As on the Trust page</option>
        <option value="off">Off</option>
        <option value="soft">Soft: refuse if revoked</option>
        <option value="strict">Strict: also refuse without an answer</option>
      </select>
    </Field>
  </div>
  {#if form.action === 'inspect'}
    {#if form.outputs === 'chosen'}<OutputChoice bind:chosen={form.chosenOutputs} />{/if}
    <Checkbox
      label="Keep to HTTP/1.1"
      hint="For monitoring tools that cannot read HTTP/2."
      bind:checked={form.downgrade_http2}
    />
  {:else}
    <Checkbox
      label="The server must prove its name"
      hint="Without this, a client can escape inspection by claiming one of these names. Turn it off only for a private PKI."
      bind:checked={form.proof}
    />
  {/if}
</More>
