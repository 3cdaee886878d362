<!-- A short list in one line, parted by commas or spaces. -->
<script lang="ts">
  import { splitWords } from '$lib/editing/fields';

  let { value, onchange, placeholder }: { value: string[]; onchange: (words: string[]) => void; placeholder?: string } =
    $props();

  let typed = $state('');
  // Separators stay as typed for as long as they mean the same list.
  const text = $derived(splitWords(typed).join() === value.join() ? typed : value.join(', '));

  function edit(source: string) {
    typed = source;
    onchange(splitWords(source));
  }
</script>

<input class="mono" spellcheck="false" autocapitalize="off" {placeholder} bind:value={() => text, edit} />
