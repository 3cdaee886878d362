<script lang="ts">
  import { session } from '$lib/session.svelte';
  import { Button, Card } from '$lib/ui';
  import FoundDialog from './FoundDialog.svelte';
  import JoinDialog from './JoinDialog.svelte';

  let dialog = $state<'found' | 'join'>();
  const onclose = () => (dialog = undefined);
</script>

<p>This box is in no fleet.</p>
{#if session.can('admin')}
  <div class="grid">
    <Card title="The first box" description="Its accounts, configuration and logs move to a PostgreSQL of yours.">
      <div class="row"><Button onclick={() => (dialog = 'found')}>Found a fleet</Button></div>
    </Card>
    <Card title="A further box" description="It needs a token from the Fleet page of any node.">
      <div class="row"><Button onclick={() => (dialog = 'join')}>Join a fleet</Button></div>
    </Card>
  </div>
{:else}
  <p class="muted">Only an administrator can found or join one.</p>
{/if}

{#if dialog === 'found'}<FoundDialog {onclose} />{/if}
{#if dialog === 'join'}<JoinDialog {onclose} />{/if}
