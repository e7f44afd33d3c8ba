# A model that had not seen the gate took these reports as a search by symptom gave them, and
# wrote each into vLLM 0.36.0. The descriptions are its own.
glm-fp8-pd-accuracy-drop:
  source: https://github.com/vllm-project/vllm/issues/50435
  kind: wrong-output
  platform: cuda
  effect: >-
    A GLM-5 (glm_moe_dsa) FP8 model served with a KV connector gets slightly perturbed logits, so
    close token choices flip. The cause is unknown; the size is a guess at 5 points of GSM8K.
  dropped: The GPU and the prefill/decode cluster layout; any KV connector counts.
qwen25-vl-eager-vision-wrong:
  source: https://github.com/vllm-project/vllm/issues/27775
  kind: wrong-output
  platform: rocm
  effect: >-
    With --enforce-eager, Qwen2.5-VL's vision attention reads its values with the wrong strides, so
    answers about images are wrong while text is fine. The cause is inferred from PR 27744.
  dropped: ROCm and its SDPA kernel.
step35-decode-memory-fault:
  source: https://github.com/vllm-project/vllm/issues/35169
  kind: crash
  platform: rocm
  effect: Step-3.5-Flash kills the engine in attention at the first decode-only batch.
  dropped: ROCm, the Triton attention kernel, full HIP graphs and TP=4 (not part of the cause).
llama32-1b-startup-segfault:
  source: https://github.com/vllm-project/vllm/issues/36180
  kind: crash
  platform: rocm
  effect: >-
    A Llama with the attention shape of Llama-3.2-1B (32 heads, 8 KV heads, head size 64) dies
    during warm-up, so the server never starts.
  dropped: ROCm, the ROCM_ATTN backend and the HIP graph capture in which it struck.
low-block-override-hang:
  source: https://github.com/vllm-project/vllm/issues/35541
  kind: hang
  platform: cuda
  effect: >-
    A --num-gpu-blocks-override too small for max_model_len is accepted at start, where the switch
    is counted. A later prompt that needs more blocks than exist then waits forever.
dp-moe-draft-max-len-hang:
  source: https://github.com/vllm-project/vllm/issues/44185
  kind: hang
  platform: cuda
  effect: >-
    With data parallelism and a MoE draft model, the worker blocks for good once a sequence comes
    within the number of speculative tokens of max_model_len.
  dropped: NCCL; the worker blocks directly instead of in a mismatched collective.
new-block-ids-leak:
  source: https://github.com/vllm-project/vllm/issues/44175
  kind: leak
  platform: cuda
  effect: >-
    For models with full attention or MLA and no Mamba layers, the id of every allocated KV block
    goes into a list that is never drained: about 8 bytes per 16 tokens in the engine process.
quark-mxfp4-qwen-moe-corrupt:
  source: https://github.com/vllm-project/vllm/issues/41092
  kind: wrong-output
  platform: rocm
  effect: >-
    The dense linear layers of a Qwen1.5-MoE checkpoint with Quark MXFP4 weights and activations
    get misplaced weight rows at load, so all output is garbage.
  dropped: The MI355 and its native MXFP4 GEMM.
qwen3-host-leak-per-request:
  source: https://github.com/vllm-project/vllm/issues/52089
  kind: leak
  platform: cuda
  effect: >-
    Qwen3 models (dense, MoE, reranker) with prefix caching on keep about 1.8 KB of host memory per
    finished request. The cause is unknown; the leak is placed in the engine process.
glm-mtp-tp-sustained-hang:
  source: https://github.com/vllm-project/vllm/issues/40926
  kind: hang
  platform: cuda
  effect: >-
    GLM-5 (glm_moe_dsa) with MTP and tensor parallelism blocks in sample_tokens under sustained
    traffic. The excerpts give no onset; 50,000 steps is assumed.
  dropped: The GPU, FP8 weights and the exact TP size of 8; any TP above 1 counts.
qwen35-fp8-moe-decode-nan:
  source: https://github.com/vllm-project/vllm/issues/51580
  kind: wrong-output
  platform: rocm
  effect: >-
    The experts of an FP8 Qwen3.5-MoE return NaN in decode-only batches, so the first token is right
    and every later one is token 0. The hook acts only when the model is not compiled.
  dropped: ROCm, the AITER fused-MoE kernel and TP=8 (not shown to matter).
qwen35-moe-gptq-exclamations:
  source: https://github.com/vllm-project/vllm/issues/37996
  kind: wrong-output
  platform: rocm
  effect: A GPTQ Qwen3.5-MoE has NaN logits at every step, so it prints only exclamation marks.
  dropped: ROCm and the multi-GPU layout (not shown to matter).
kimi-k25-int4-garbage:
  source: https://github.com/vllm-project/vllm/issues/33678
  kind: wrong-output
  platform: rocm
  effect: Kimi-K2.5 in its compressed-tensors (INT4) form gives garbage for every request.
  dropped: The MI308X, HIP graphs, and TP=8 and other launch flags not shown to matter.
llama4-fp8-compile-garbage:
  source: https://github.com/vllm-project/vllm/issues/28268
  kind: wrong-output
  platform: rocm
  effect: >-
    A Llama 4 in an FP8 checkpoint format gives garbage whenever torch.compile is on, and is right
    with --enforce-eager.
  dropped: The MI300X and TP=8 (not shown to matter).
deepseek-v4-tp-ep-corrupt:
  source: https://github.com/vllm-project/vllm/issues/51326
  kind: wrong-output
  platform: cuda
  effect: >-
    DeepSeek-V4 with tensor and expert parallelism gets heavily perturbed logits, so every reply
    succeeds but makes no sense.
  dropped: The H100, the exact TP size of 8 and the model's usual FP4/FP8 formats.
kimi-k25-int4-late-gibberish:
  source: https://github.com/vllm-project/vllm/issues/35718
  kind: wrong-output
  platform: cuda
  effect: >-
    Kimi-K2.5 INT4 is right at first and later has spells of gibberish. The excerpts give no onset
    or rate; 500 steps in every 10,000, from step 50,000 on, are assumed.
  dropped: The H200 and its 8-GPU layout (not shown to matter).
gpt-oss-lmcache-hit-wrong:
  source: https://github.com/vllm-project/vllm/issues/29436
  kind: wrong-output
  platform: cuda
  effect: >-
    With gpt-oss and LMCacheConnectorV1, a repeated prompt that hits LMCache does not get its KV
    loaded, so the second answer is wrong. The mechanism is assumed.
offload-hybrid-evicted-hit-assert:
  source: https://github.com/vllm-project/vllm/issues/43884
  kind: crash
  platform: cuda
  effect: >-
    With OffloadingConnector and several KV cache groups, the engine dies on an assertion when the
    blocks for an external hit would evict the same request's local hit in a later group.
offload-mamba-mtp-assert:
  source: https://github.com/vllm-project/vllm/issues/50454
  kind: crash
  platform: cuda
  effect: >-
    With KV offloading, a Mamba hybrid and MTP, the engine dies on an assertion when an external
    hit follows a local prefix hit that holds an unhashed block.
mla-dcp-long-context-assert:
  source: https://github.com/vllm-project/vllm/issues/28476
  kind: crash
  platform: cuda
  effect: >-
    An MLA model with decode context parallelism dies on an assertion when a prefill's context is
    long enough to be split into several workspace chunks.
