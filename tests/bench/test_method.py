"""The parts of a benchmark's method that need no lab."""

import os

import pytest

from bench.footprint import memory_file_bytes
from bench.harness import take_turns
from bench.large_policy import RULES, list_text, rules
from bench.sizing import Costs, Load
from bench.steered_lab import cpu_mask
from bench.trial import Turns
from lab import libc


def player(name: str, turns: int, log: list[str]) -> Turns[str]:
    for _ in range(turns):
        log.append(name)
        yield
    return name


def test_every_contender_takes_every_place_in_the_order() -> None:
    log: list[str] = []
    assert take_turns([player(name, 3, log) for name in "abc"], first=1) == ["a", "b", "c"]
    assert "".join(log) == "bca" + "cab" + "abc"


def test_the_others_go_on_when_one_drops_out() -> None:
    log: list[str] = []
    assert take_turns([player("a", 1, log), player("b", 3, log)], first=0) == ["a", "b"]
    assert "".join(log) == "abbb"


def test_a_memory_file_counts_once_although_nobody_has_mapped_it() -> None:
    pids = [os.getpid()] * 2
    before = memory_file_bytes(pids)
    with open(libc.memfd_create("snapshot"), "wb", buffering=0) as file:
        file.write(bytes(4 << 20))
        assert memory_file_bytes(pids) - before == 4 << 20


def test_the_large_policy_is_repeatable_and_has_no_repeats() -> None:
    names = list_text(5000).split()
    assert names == list_text.__wrapped__(5000).split()
    assert len(set(names)) == 5000
    assert 20 < sum(map(len, names)) / len(names) < 25
    assert rules() == rules()
    assert len(rules()) == RULES


def test_costs_are_recovered_from_two_loads() -> None:
    def load(frames: int) -> Load:
        return Load(125e6 * 0.5e-9 + frames * 2e-6, frames)

    costs = Costs.fit(load(5_000), load(200_000), connection=1e-3)
    assert (costs.byte, costs.frame) == pytest.approx((0.5e-9, 2e-6))
    assert costs.cores(10, 200_000) == 21  # 10 * (0.0625 + 0.4 + 1) / 0.7


def test_a_cpu_mask_has_a_group_for_each_32_cpus() -> None:
    assert [cpu_mask(cpus) for cpus in ([0], [0, 1], [32], [4, 65])] == ["1", "3", "1,0", "2,0,10"]
