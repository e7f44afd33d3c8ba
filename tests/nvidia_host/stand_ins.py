"""The small card that each server sees, and the first incident's stale copies."""

import os
import random
import sys

import torch

CARD_BYTES = int(float(os.environ["CARD_GIB"]) * 2**30)
CONTEXT_BYTES = 600 * 2**20

_mapped = []


def _own_memory(device=None):
    """Each server sees a small card of its own, so that its neighbours do not spoil its profile."""
    return CARD_BYTES - CONTEXT_BYTES - torch.cuda.memory_reserved() - sum(_mapped), CARD_BYTES


torch.cuda.mem_get_info = torch.accelerator.get_memory_info = _own_memory
torch.accelerator.empty_host_cache = lambda: torch._C._host_emptyCache()


def count_mapped_memory(driver):
    """Later releases map their KV cache behind torch's back."""
    real_map, real_unmap = driver.map, driver.unmap

    def counted_map(self, pointer, size, *more):
        real_map(self, pointer, size, *more)
        _mapped.append(size)

    def counted_unmap(self, pointer, size, *more):
        real_unmap(self, pointer, size, *more)
        _mapped.append(-size)

    driver.map, driver.unmap = counted_map, counted_unmap


def with_stale_copies(copy, share):
    """The first incident: in that share of the steps, 15 elements of query_start_loc stay old."""
    chance = random.Random(0)

    def stale_copy(source, out=None, device=None):
        caller = sys._getframe(1).f_locals
        is_traffic = all("warmup" not in name for name in caller.get("req_ids", ["warmup"]))
        if is_traffic and source is caller.get("query_start_loc_np") and chance.random() < share:
            old = out[1:16].clone()
            copy(source, out, device)[1:16] = old
            return out
        return copy(source, out, device)

    return stale_copy
