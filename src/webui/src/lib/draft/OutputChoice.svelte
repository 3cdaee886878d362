<script lang="ts">
  import { draft } from '$lib/draft/draft.svelte';
  import { outputNames } from '$lib/draft/outputs';
  import { Checkbox } from '$lib/ui';

  let { chosen = $bindable() }: { chosen: string[] } = $props();

  function choose(name: string, wanted?: boolean | null) {
    chosen = wanted ? [...chosen, name] : chosen.filter((other) => other !== name);
  }
</script>

<fieldset>
  <legend>Outputs and loops</legend>
  <div class="grid" style:--column="150px">
    {#each outputNames(draft.document) as { name, is } (name)}
      <Checkbox label={name} hint={is} bind:checked={() => chosen.includes(name), (wanted) => choose(name, wanted)} />
    {/each}
  </div>
</fieldset>
