<!-- What the other nodes know this one by. -->
<script lang="ts">
  import type { ApiError } from '$lib/api';
  import { Field } from '$lib/ui';

  let { name = $bindable(), url = $bindable(), error }: { name: string; url: string; error?: ApiError } = $props();
</script>

<Field
  label="This node’s name"
  hint="Letters, digits, dots, dashes and underscores. It cannot be changed."
  error={error?.fields.name}
>
  <input required maxlength="64" pattern="[A-Za-z0-9][\w.\-]*" autocapitalize="none" bind:value={name} />
</Field>
<Field label="This node’s address" hint="Where other nodes, and you, reach its console." error={error?.fields.url}>
  <input class="mono" type="url" required bind:value={url} />
</Field>
