<script lang="ts">
  import type { Schemas } from '$lib/api';
  import { Field } from '$lib/ui';

  let { value = $bindable() }: { value: Schemas['CsrOrder']['algorithm'] } = $props();
</script>

<Field label="Key type">
  <select bind:value>
    <option value="p256">ECDSA P-256 (fastest)</option>
    <option value="p384">ECDSA P-384</option>
    <option value="rsa2048">RSA 2048</option>
    <option value="rsa3072">RSA 3072</option>
    <option value="rsa4096">RSA 4096</option>
  </select>
</Field>
