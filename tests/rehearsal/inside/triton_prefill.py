"""Runs flash-attention's Triton prefill in Triton's own interpreter, and holds it against torch.

It prints the order in which the log-sum-exp comes back.
"""

import os
from types import SimpleNamespace

os.environ |= {"TRITON_INTERPRET": "1", "FLASH_ATTENTION_TRITON_AMD_ENABLE": "TRUE"}

import torch
import triton
from triton.backends.compiler import GPUTarget

HEADS, HEAD_SIZE, SCALE = 2, 192, 0.1

target = GPUTarget("hip", "gfx1100", 32)
driver = SimpleNamespace(get_current_target=lambda: target, get_benchmarker=lambda: None)
triton.runtime.driver.set_active(driver)


def main():
    from flash_attn.flash_attn_interface import flash_attn_gpu

    torch.manual_seed(0)
    query, key, value = (torch.randn(n, HEADS, HEAD_SIZE, dtype=torch.float16) for n in (5, 9, 9))
    query_starts, key_starts = torch.tensor([[0, 2, 5], [0, 4, 9]], dtype=torch.int32)
    out, lse, *_ = flash_attn_gpu.varlen_fwd(
        *(query, key, value, None, query_starts, key_starts, None, None, None, None),
        *(3, 5, 0.0, SCALE, False, False, -1, -1, 0.0, False, None),
    )
    scores = torch.einsum("qhd,khd->hqk", query.float(), key.float()) * SCALE
    same_sequence = torch.block_diag(torch.ones(2, 4), torch.ones(3, 5)).bool()
    scores = scores.masked_fill(~same_sequence, -torch.inf)
    expected = torch.einsum("hqk,khd->qhd", scores.softmax(-1), value.float())
    torch.testing.assert_close(out.float(), expected, atol=0.01, rtol=0)
    by_head = lse.shape[0] == HEADS
    torch.testing.assert_close(lse if by_head else lse.T, scores.logsumexp(-1), atol=0.01, rtol=0)
    print("by head" if by_head else "by token")


if __name__ == "__main__":
    main()
