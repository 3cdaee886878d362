"""The promises. Each check yields a sentence for every breach."""

import collections

# The allocator and the pools of buffers keep some of what the busiest moment took.
HEAP_SLACK_KIB, HEAP_SLACK_SHARE = 2048, 0.1
# A flow may be counted as lost and have an event too: a repeated SYN begins it again, and a recorder can die between
# writing an event and saying so.
SURPLUS_PER_KILL = 1


def bytes_are_intact(flows, strays):
    yield from (f"{flow}: {flow.violation}" for flow in flows if flow.violation)
    yield from strays
    if not any(all(flow.verified) for flow in flows):
        yield "no flow carried bytes both ways"


def outputs_keep_secrets(watches):
    for watch in watches:
        if watch.private:
            yield f"{watch.name}: {watch.private} markers of private flows"
        if watch.shown and not watch.shows:
            yield f"{watch.name}: {watch.shown} markers of inspected flows"
        if watch.damaged:
            yield f"{watch.name}: {watch.damaged} damaged records"
        if watch.unseen:
            yield f"{watch.name}: {watch.unseen} packets were dropped before they could be searched"
        if not watch.bytes:
            yield f"{watch.name}: there was nothing to search"


def outputs_still_show(watches, shown_before):
    """The control: the same search finds inspected flows, and does so after the last kill."""
    for watch in watches:
        if watch.shows and watch.shown <= shown_before[watch.name]:
            yield f"{watch.name}: no marker of an inspected flow since the last kill"


def pair_up(flows, ends):
    """Each flow with its last event, or None. A client's port comes round again only in a long run."""
    by_client = collections.defaultdict(list)
    for flow in flows:
        by_client[flow.client].append(flow)
    for client, sharers in by_client.items():
        left = list(ends.get(client, ()))
        for flow in sharers:
            fitting = [end for end in left if end[:2] in flow.verdicts] or (left if flow is sharers[-1] else [])
            yield flow, left.pop(left.index(fitting[0])) if fitting else None


def flows_are_accounted_for(pairs, events, counters, kills):
    silent = [flow for flow, end in pairs if end is None]
    # A connection that died before any answer may never have reached a worker.
    known = sum(flow.was_answered for flow in silent)
    lost = counters.get("flows_lost", 0)
    if lost < known:
        yield f"{known} flows have no event, and flows_lost is only {lost}"
    if lost > len(silent) + SURPLUS_PER_KILL * kills:
        yield f"flows_lost is {lost}, and only {len(silent)} flows have no event"
    if counters.get("events_lost", 0) < lost:
        yield "events_lost is below flows_lost"
    if strangers := events.ends.keys() - {flow.client for flow, _ in pairs}:
        yield f"there are events of clients that never connected: {sorted(strangers)[:5]}"
    if events.skipped or events.repeated:
        yield f"the spool skips {events.skipped} numbers, and repeats {events.repeated} events"


def flows_go_as_planned(pairs, windows):
    for flow, end in pairs:
        is_wrong = flow.failure or (end and end[:2] not in flow.verdicts)
        if is_wrong and not any(_excuses(window, flow, end) for window in windows):
            yield f"{flow}: {flow.failure or 'an unexpected event'}; {end}"


def only_the_killed_restarted(counters, kills, log):
    if (restarts := counters.get("role_restarts", 0)) != kills:
        yield f"{restarts} roles were restarted, and {kills} were killed"
    yield from (f"the log says: {line}" for line in log.splitlines() if "panicked" in line)


def footprints_return(baseline, final):
    if baseline.keys() != final.keys():
        yield f"the processes were {sorted(baseline)}, and are {sorted(final)}"
    for name in sorted(baseline.keys() & final.keys()):
        before, after = baseline[name], final[name]
        if after.heap_kib > before.heap_kib * (1 + HEAP_SLACK_SHARE) + HEAP_SLACK_KIB:
            yield f"{name}: its heap grew from {before.heap_kib} to {after.heap_kib} KiB"
        if after.shared_kib > before.shared_kib:
            yield f"{name}: its shared memory grew from {before.shared_kib} to {after.shared_kib} KiB"
        if after.descriptors > before.descriptors:
            yield f"{name}: its descriptors grew from {before.descriptors} to {after.descriptors}"


def _excuses(window, flow, end):
    if flow.began > window.end or flow.ended < window.start:
        return False
    is_new = not flow.is_established and not any(flow.verified)
    # A flow with an event was not the dead worker's.
    return window.harm == "any" or is_new or (window.harm == "its own" and end is None)
