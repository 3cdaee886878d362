"""The figures of a run, as lines."""

MIB = 1 << 20
MOST_BREACHES = 12


def traffic(pairs, counters, broken_frames):
    silent = [flow for flow, end in pairs if end is None]
    verified = sum(sum(flow.verified) for flow, _ in pairs)
    failed = sum(bool(flow.failure) for flow, _ in pairs)
    yield f"{len(pairs)} flows, {failed} failed, {verified / MIB:.0f} MiB verified, {broken_frames} broken frames"
    yield (
        f"{len(silent)} without an event, of which {sum(flow.was_answered for flow in silent)} had an answer; "
        f"flows_lost {counters.get('flows_lost', 0)}, events_lost {counters.get('events_lost', 0)}"
    )


def mishaps(all_of_them):
    yield "mishaps: " + ", ".join(f"{name} {count}" for name, count in all_of_them.done.items())
    yield "killed: " + ", ".join(f"{role} {count}" for role, count in all_of_them.kills.items())


def outputs(watches):
    yield f"{'output':<14}{'MiB':>9}{'inspected':>12}{'private':>9}"
    for watch in watches:
        yield f"{watch.name:<14}{watch.bytes / MIB:>9.1f}{watch.shown:>12}{watch.private:>9}"


def footprints(baseline, final, ages):
    yield f"{'process':<14}{'minutes':>9}{'heap KiB':>20}{'shared KiB':>20}{'descriptors':>20}"
    for name, after in final.items():
        changes = (f"{old} > {new}" for old, new in zip(baseline.get(name, after), after, strict=True))
        yield f"{name:<14}{ages[name] / 60:>9.1f}" + "".join(f"{change:>20}" for change in changes)


def verdicts(breaches):
    for promise, found in breaches.items():
        yield f"{'FAIL' if found else 'ok':<6}{promise}"
        yield from (f"      {breach}" for breach in found[:MOST_BREACHES])
        if len(found) > MOST_BREACHES:
            yield f"      and {len(found) - MOST_BREACHES} more"
