<!-- The state of a node, a rollout, a step, a CA or a session. -->
<script lang="ts">
  import { words } from '$lib/format';
  import { Badge, type Tone } from '$lib/ui';

  const STATES: [Tone, string[]][] = [
    ['good', ['up', 'serving', 'done', 'active', 'established', 'master', 'reachable']],
    ['info', ['running', 'staged', 'canary', 'signed', 'backup']],
    ['warn', ['draining', 'drained', 'passed_over', 'requested', 'revoking']],
    ['bad', ['unreachable', 'failing', 'failed']],
  ];

  let { state }: { state: string } = $props();
</script>

<Badge tone={STATES.find(([, states]) => states.includes(state))?.[0]}>{words(state)}</Badge>
