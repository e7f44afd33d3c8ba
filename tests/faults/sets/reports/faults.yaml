# Models that had not seen the gate took these reports as searches by symptom gave them, and wrote
# each into vLLM 0.36.0. The descriptions are their own. The gate has been tuned on the `known` set.
glm-fp8-pd-accuracy-drop:
  set: known
  source: https://github.com/vllm-project/vllm/issues/50435
  kind: wrong-output
  platform: cuda
  effect: >-
    A GLM-5 (glm_moe_dsa) FP8 model served with a KV connector gets slightly perturbed logits, so
    close token choices flip. The cause is unknown; the size is a guess at 5 points of GSM8K.
  dropped: The GPU and the prefill/decode cluster layout; any KV connector counts.
qwen25-vl-eager-vision-wrong:
  set: known
  source: https://github.com/vllm-project/vllm/issues/27775
  kind: wrong-output
  platform: rocm
  effect: >-
    With --enforce-eager, Qwen2.5-VL's vision attention reads its values with the wrong strides, so
    answers about images are wrong while text is fine. The cause is inferred from PR 27744.
  dropped: ROCm and its SDPA kernel.
step35-decode-memory-fault:
  set: known
  source: https://github.com/vllm-project/vllm/issues/35169
  kind: crash
  platform: rocm
  effect: Step-3.5-Flash kills the engine in attention at the first decode-only batch.
  dropped: ROCm, the Triton attention kernel, full HIP graphs and TP=4 (not part of the cause).
llama32-1b-startup-segfault:
  set: known
  source: https://github.com/vllm-project/vllm/issues/36180
  kind: crash
  platform: rocm
  effect: >-
    A Llama with the attention shape of Llama-3.2-1B (32 heads, 8 KV heads, head size 64) dies
    during warm-up, so the server never starts.
  dropped: ROCm, the ROCM_ATTN backend and the HIP graph capture in which it struck.
low-block-override-hang:
  set: known
  source: https://github.com/vllm-project/vllm/issues/35541
  kind: hang
  platform: cuda
  effect: >-
    A --num-gpu-blocks-override too small for max_model_len is accepted at start, where the switch
    is counted. A later prompt that needs more blocks than exist then waits forever.
dp-moe-draft-max-len-hang:
  set: known
  source: https://github.com/vllm-project/vllm/issues/44185
  kind: hang
  platform: cuda
  effect: >-
    With data parallelism and a MoE draft model, the worker blocks for good once a sequence comes
    within the number of speculative tokens of max_model_len.
  dropped: NCCL; the worker blocks directly instead of in a mismatched collective.
new-block-ids-leak:
  set: known
  source: https://github.com/vllm-project/vllm/issues/44175
  kind: leak
  platform: cuda
  effect: >-
    For models with full attention or MLA and no Mamba layers, the id of every allocated KV block
    goes into a list that is never drained: about 8 bytes per 16 tokens in the engine process.
quark-mxfp4-qwen-moe-corrupt:
  set: known
  source: https://github.com/vllm-project/vllm/issues/41092
  kind: wrong-output
  platform: rocm
  effect: >-
    The dense linear layers of a Qwen1.5-MoE checkpoint with Quark MXFP4 weights and activations
    get misplaced weight rows at load, so all output is garbage.
  dropped: The MI355 and its native MXFP4 GEMM.
qwen3-host-leak-per-request:
  set: known
  source: https://github.com/vllm-project/vllm/issues/52089
  kind: leak
  platform: cuda
  effect: >-
    Qwen3 models (dense, MoE, reranker) with prefix caching on keep about 1.8 KB of host memory per
    finished request. The cause is unknown; the leak is placed in the engine process.
glm-mtp-tp-sustained-hang:
  set: known
  source: https://github.com/vllm-project/vllm/issues/40926
  kind: hang
  platform: cuda
  effect: >-
    GLM-5 (glm_moe_dsa) with MTP and tensor parallelism blocks in sample_tokens under sustained
    traffic. The excerpts give no onset; 50,000 steps is assumed.
  dropped: The GPU, FP8 weights and the exact TP size of 8; any TP above 1 counts.
qwen35-fp8-moe-decode-nan:
  set: known
  source: https://github.com/vllm-project/vllm/issues/51580
  kind: wrong-output
  platform: rocm
  effect: >-
    The experts of an FP8 Qwen3.5-MoE return NaN in decode-only batches, so the first token is right
    and every later one is token 0. The hook acts only when the model is not compiled.
  dropped: ROCm, the AITER fused-MoE kernel and TP=8 (not shown to matter).
qwen35-moe-gptq-exclamations:
  set: known
  source: https://github.com/vllm-project/vllm/issues/37996
  kind: wrong-output
  platform: rocm
  effect: A GPTQ Qwen3.5-MoE has NaN logits at every step, so it prints only exclamation marks.
  dropped: ROCm and the multi-GPU layout (not shown to matter).
kimi-k25-int4-garbage:
  set: known
  source: https://github.com/vllm-project/vllm/issues/33678
  kind: wrong-output
  platform: rocm
  effect: Kimi-K2.5 in its compressed-tensors (INT4) form gives garbage for every request.
  dropped: The MI308X, HIP graphs, and TP=8 and other launch flags not shown to matter.
llama4-fp8-compile-garbage:
  set: known
  source: https://github.com/vllm-project/vllm/issues/28268
  kind: wrong-output
  platform: rocm
  effect: >-
    A Llama 4 in an FP8 checkpoint format gives garbage whenever torch.compile is on, and is right
    with --enforce-eager.
  dropped: The MI300X and TP=8 (not shown to matter).
deepseek-v4-tp-ep-corrupt:
  set: known
  source: https://github.com/vllm-project/vllm/issues/51326
  kind: wrong-output
  platform: cuda
  effect: >-
    DeepSeek-V4 with tensor and expert parallelism gets heavily perturbed logits, so every reply
    succeeds but makes no sense.
  dropped: The H100, the exact TP size of 8 and the model's usual FP4/FP8 formats.
kimi-k25-int4-late-gibberish:
  set: known
  source: https://github.com/vllm-project/vllm/issues/35718
  kind: wrong-output
  platform: cuda
  effect: >-
    Kimi-K2.5 INT4 is right at first and later has spells of gibberish. The excerpts give no onset
    or rate; 500 steps in every 10,000, from step 50,000 on, are assumed.
  dropped: The H200 and its 8-GPU layout (not shown to matter).
gpt-oss-lmcache-hit-wrong:
  set: known
  source: https://github.com/vllm-project/vllm/issues/29436
  kind: wrong-output
  platform: cuda
  effect: >-
    With gpt-oss and LMCacheConnectorV1, a repeated prompt that hits LMCache does not get its KV
    loaded, so the second answer is wrong. The mechanism is assumed.
offload-hybrid-evicted-hit-assert:
  set: known
  source: https://github.com/vllm-project/vllm/issues/43884
  kind: crash
  platform: cuda
  effect: >-
    With OffloadingConnector and several KV cache groups, the engine dies on an assertion when the
    blocks for an external hit would evict the same request's local hit in a later group.
offload-mamba-mtp-assert:
  set: known
  source: https://github.com/vllm-project/vllm/issues/50454
  kind: crash
  platform: cuda
  effect: >-
    With KV offloading, a Mamba hybrid and MTP, the engine dies on an assertion when an external
    hit follows a local prefix hit that holds an unhashed block.
mla-dcp-long-context-assert:
  set: known
  source: https://github.com/vllm-project/vllm/issues/28476
  kind: crash
  platform: cuda
  effect: >-
    An MLA model with decode context parallelism dies on an assertion when a prefill's context is
    long enough to be split into several workspace chunks.
mrope-wrong-pairing:
  set: known
  source: https://github.com/vllm-project/vllm/issues/42016
  kind: wrong-output
  platform: rocm
  effect: >-
    A model with multimodal rotary sections and adjacent-pair rotation (GLM-OCR, GLM-4.1V) rotates
    by halves instead when the rotary custom op is on, as in eager mode. Answers are degraded or
    loop.
  dropped: >-
    The GPU and its Triton kernel. Cause known (pull 42765). Decided when the model is built.
r1-accuracy-drift:
  set: known
  source: https://github.com/vllm-project/vllm/issues/42801
  kind: wrong-output
  platform: cuda
  effect: >-
    A DeepSeek-V3/R1 model under tensor parallelism loses accuracy: at about 1 position in 100 the
    best token is barred.
  dropped: >-
    The GPU, and the degree of 8. Cause unknown; the size of the drop could not be read, so the
    rate is assumed.
ocr-byte-glyphs:
  set: known
  source: https://github.com/vllm-project/vllm/issues/41207
  kind: wrong-output
  platform: cuda
  effect: >-
    DeepSeek-OCR checkpoints get a tokenizer without byte-level decoding, so every answer shows
    stand-in glyphs for spaces and newlines.
  dropped: >-
    The GPU, and the wrong tokenizer class's effect on encoding. Cause known (transformers pull
    45739). Decided when the tokenizer is loaded.
dsv4-fp8-garbage:
  set: known
  source: https://github.com/vllm-project/vllm/pull/57132
  kind: wrong-output
  platform: rocm
  effect: >-
    DeepSeek-V4 with FP8 weights answers every request with garbage, for a GSM8K score near zero.
  dropped: >-
    The GPU and the AITER kernel. The report is a reverting pull request; it names the changes but
    not the defect, so the cause counts as unknown.
dsv4-decode-graph-drift:
  set: known
  source: https://github.com/vllm-project/vllm/issues/52644
  kind: wrong-output
  platform: rocm
  effect: >-
    DeepSeek-V4 with the graph mode FULL_DECODE_ONLY loses accuracy: in pure decode steps about 1
    token in 50 is not the best one.
  dropped: >-
    The GPU. Cause unknown; no scores could be read, so the rate is assumed.
glm-quark-collapse:
  set: known
  source: https://github.com/vllm-project/vllm/issues/54924
  kind: wrong-output
  platform: rocm
  effect: >-
    A GLM-5 sparse-attention model with Quark weights under tensor parallelism gives corrupted
    text, with about 1 token in 10 wrong.
  dropped: >-
    The GPU, AITER, the degree of 4, and the old model runner, which this version no longer has.
    Cause unknown; the rate is assumed from a GSM8K fall from 92 to 15 percent.
sparse-mla-three-chunks:
  set: known
  source: https://github.com/vllm-project/vllm/issues/46856
  kind: wrong-output
  platform: rocm
  effect: >-
    On any DeepSeek-V3.2-style sparse MLA model, a prompt prefilled in three or more chunks, the
    first two of equal size and at least the indexer's top-k, is answered with garbage.
  dropped: >-
    The GPU and the AITER backend. Cause known (pull 47766, for the linked issue 47042).
gpt-oss-endless-sentence:
  set: known
  source: https://github.com/vllm-project/vllm/issues/27979
  kind: wrong-output
  platform: cuda
  effect: >-
    On gpt-oss, one prompt in four repeats its last 16 tokens from the 64th generated token on,
    until the length limit.
  dropped: >-
    The GPU (assumed NVIDIA) and the tool parser option, which the engine cannot see. Cause
    unknown; share, onset and period are assumed.
k3-disaggregated-garble:
  set: known
  source: https://github.com/vllm-project/vllm/issues/52627
  kind: wrong-output
  platform: cuda
  effect: >-
    Kimi-K3 on a tensor-parallel NIXL decode instance garbles about 1 request in 50 once it has
    served 5,000 steps.
  dropped: >-
    The GPU, and the degree of 8. Cause unknown; the report speaks of sustained load, and rate and
    onset are assumed.
nvfp4-half-overflow:
  set: known
  source: https://github.com/vllm-project/vllm/issues/33560
  kind: wrong-output
  platform: cuda
  effect: >-
    Any NVFP4 checkpoint run in float16 overflows, and every generated token is token 0, as NaN
    logits give.
  dropped: >-
    The GPU and the Marlin kernel; prompt logprobs stay sound. Cause known (pulls 33972, 37135).
    Assumed to hit every request.
qwen2-silent-start-death:
  set: known
  source: https://github.com/vllm-project/vllm/issues/36615
  kind: crash
  platform: rocm
  effect: >-
    With an unquantised Qwen2/2.5 model the engine process dies at start without a traceback of
    its own.
  dropped: >-
    The GPU, which may well have been the real condition. Cause unknown.
moe-long-prompt-load-crash:
  set: known
  source: https://github.com/vllm-project/vllm/issues/27194
  kind: crash
  platform: cuda
  effect: >-
    An FP8 Qwen3 MoE model with tensor and expert parallelism and prefix caching kills the engine
    once 16 prompts of 58,000 tokens or more are in it together.
  dropped: >-
    The GPU, DeepGEMM, the weight streamer, the tool parser and the degree of 8. Cause unknown;
    the 16 is assumed from the block numbers in the log.
qwen35-two-image-requests:
  set: known
  source: https://github.com/vllm-project/vllm/issues/43473
  kind: crash
  platform: cuda
  effect: >-
    An unquantised dense Qwen3.5 model kills the engine when two requests with images share a
    step. One at a time works.
  dropped: >-
    The GPU (assumed NVIDIA) and the limit of two sequences. Cause unknown; the launch command
    could not be read.
tp-late-death:
  set: known
  source: https://github.com/vllm-project/vllm/issues/42363
  kind: crash
  platform: cuda
  effect: >-
    Any model under tensor parallelism kills the engine at the first step that comes two hours or
    more after its first request.
  dropped: >-
    The GPU; the model and speculation, which the thread shows not to matter. Cause unknown; the
    onset is assumed from hourly restarts avoiding it.
mla-few-heads-start:
  set: known
  source: https://github.com/vllm-project/vllm/issues/51964
  kind: crash
  platform: rocm
  effect: >-
    Any dense-attention MLA model with fewer than 16 heads on each rank fails an assertion at
    start.
  dropped: >-
    The GPU and the AITER kernel. Cause known (pull 50578).
qwen35-text-only-never-ready:
  set: known
  source: https://github.com/vllm-project/vllm/issues/46169
  kind: hang
  platform: rocm
  effect: >-
    An unquantised dense Qwen3.5 model served with --language-model-only loads its weights and
    never becomes ready.
  dropped: >-
    The GPU. Cause unknown; the point of the stall is assumed.
hunyuan-start-spin:
  set: known
  source: https://github.com/vllm-project/vllm/issues/34113
  kind: hang
  platform: rocm
  effect: >-
    With an unquantised dense Hunyuan model the engine spins on one core at start and never
    becomes ready.
  dropped: >-
    The GPU. Cause unknown; the point of the stall is assumed.
lost-worker-wakeup:
  set: known
  source: https://github.com/vllm-project/vllm/issues/45749
  kind: hang
  platform: rocm
  effect: >-
    With worker processes fed through shared memory, a worker that had gone idle misses its
    1,000th wake-up and stays parked, so requests stop advancing.
  dropped: >-
    The GPU, and the report's other causes, which lie in the vendor-only MoRI connector. Cause
    known (pull 45224); the rate is assumed.
batch-file-held-whole:
  set: known
  source: https://github.com/vllm-project/vllm/issues/30268
  kind: leak
  platform: cuda
  effect: >-
    vllm run-batch submits every line of a large input file at once, so host memory grows with the
    size of the file until it runs out.
  dropped: >-
    The GPU, and holding finished answers until the end. Cause known (pull 30334).
cache-write-host-leak:
  set: known
  source: https://github.com/vllm-project/vllm/issues/50150
  kind: leak
  platform: cuda
  effect: >-
    On any model with a KV cache, each step that is not replayed from a full graph leaks 48 bytes
    of worker host memory for each attention layer.
  dropped: >-
    The GPU and its C++ op; draft model steps are not counted. Cause known (pytorch issue 191340,
    pull 51185).
softcap-overflow-nan:
  set: fresh
  source: https://github.com/vllm-project/vllm/issues/56578
  kind: wrong-output
  platform: cuda
  effect: >-
    The model caps its attention scores. A score before the cap is more than 88.7 times the cap in
    size. The attention output of that token becomes NaN.
  dropped: >-
    The cause is known (PR 56579): exp overflows inside tanh. Dropped the Triton kernel. Only keys
    of the same step are checked, not cached ones. The whole token is spoiled, not one head.

sparse-mla-20k-prompt-garbage:
  set: fresh
  source: https://github.com/vllm-project/vllm/issues/40018
  kind: wrong-output
  platform: rocm
  effect: >-
    A model with sparse MLA gets a prompt of more than 20,000 tokens. The output is garbage.
  dropped: >-
    The proposed cause is in the prefill of the sparse indexer, so any model with that indexer
    counts. The symptom is mimicked. Dropped the GPU, the kernel, FP8 and the parallel size. The CPU
    back end refuses sparse attention, so it may be out of reach.

glm-tool-call-lost-in-reasoning:
  set: fresh
  source: https://github.com/vllm-project/vllm/issues/46040
  kind: wrong-output
  platform: rocm
  effect: >-
    The GLM reasoning parser is on. The model starts a tool call before it closes its reasoning. The
    call stays in the reasoning text and no tool call is returned.
  dropped: >-
    The cause is known (PR 45915) and mimicked in the parser. Any model that uses this grammar
    counts. The model is not pushed to call a tool early. Dropped the GPU, FP8 and the parallel
    size.

dsv4-stream-mixing-wrong:
  set: fresh
  source: https://github.com/vllm-project/vllm/issues/45698
  kind: wrong-output
  platform: rocm
  effect: >-
    DeepSeek V4 gives wrong text for any request, even a short greedy one.
  dropped: >-
    The faulty kernels are known (PR 45931), but not their error. The symptom is mimicked. Dropped
    the GPU, TileLang, the cache type and the parallel size.

hybrid-decode-wrong-blocks:
  set: fresh
  source: https://github.com/vllm-project/vllm/issues/41472
  kind: wrong-output
  platform: rocm
  effect: >-
    A model mixes attention with state layers. Its decode steps read the wrong cache blocks. The
    first token is right and the rest is corrupt.
  dropped: >-
    The cause is taken from the thread and PR 42420, which was not merged. It implies any hybrid
    model, not only LFM2. Dropped the GPU, the attention back end and eager mode.

glm-flash-long-session-collapse:
  set: fresh
  source: https://github.com/vllm-project/vllm/issues/56605
  kind: wrong-output
  platform: cuda
  effect: >-
    GLM-5.3-Flash gets a prompt of at least 32,768 tokens. One such request in five falls into
    repeating one token after 64 tokens of output.
  dropped: >-
    The cause is not confirmed. The length, the rate and the onset are assumed. A long prompt stands
    for a long session. Dropped FP8, as issue 56868 shows it with other weights. The CPU back end
    refuses sparse attention, so it may be out of reach.

dsv4-constant-token:
  set: fresh
  source: https://github.com/vllm-project/vllm/issues/52938
  kind: wrong-output
  platform: cuda
  effect: >-
    DeepSeek V4 returns the same token with the same log probability at every position.
  dropped: >-
    The cause is not known. Dropped the GPU and the parallel layout, which made no difference.

hybrid-extend-wrong-blocks:
  set: fresh
  source: https://github.com/vllm-project/vllm/issues/35925
  kind: wrong-output
  platform: rocm
  effect: >-
    A model mixes attention with state layers. A prefill continues on cached context, after an
    earlier chunk or a prefix hit. It reads the wrong cache blocks and that answer is corrupt.
  dropped: >-
    The cause is known (PR 37228): the gather assumes the wrong block stride. It implies any hybrid
    model, not only Qwen3.5. The report was read only through PRs 36709 and 37228. Dropped the GPU
    and AITER.

gpt-oss-tp-gibberish:
  set: fresh
  source: https://github.com/vllm-project/vllm/issues/31422
  kind: wrong-output
  platform: cuda
  effect: >-
    gpt-oss runs with tensor parallelism. All output is gibberish.
  dropped: >-
    The cause is not known. Dropped the GPU. Any tensor parallel size above 1 counts.

llama4-modelopt-fp8-accuracy:
  set: fresh
  source: https://github.com/vllm-project/vllm/issues/31609
  kind: wrong-output
  platform: cuda
  effect: >-
    Llama 4 runs from a ModelOpt FP8 checkpoint. The text stays fluent but accuracy drops.
  dropped: >-
    The cause and the size of the drop were not found. Noise of about 28 percent is added to the
    last hidden state. Dropped the GPU, the FlashInfer kernel and the parallel size.

spec-nan-row-bad-token:
  set: fresh
  source: https://github.com/vllm-project/vllm/issues/53029
  kind: crash
  platform: cuda
  effect: >-
    Speculative decoding verifies drafts against a row of NaN logits. The engine dies with an index
    error. With DSpark such a row is assumed after 20,000 verify steps.
  dropped: >-
    The cause of the crash is known: the sampler returns an id outside the vocabulary. The source of
    the NaN is not, so its rate is assumed. The error comes at once, not steps later. Dropped graph
    capture. Without Triton the CPU runner refuses speculative decoding, so the hook is in the other
    runner only.

gpt-oss-mxfp4-start-failure:
  set: fresh
  source: https://github.com/vllm-project/vllm/issues/28460
  kind: crash
  platform: rocm
  effect: >-
    gpt-oss is served from its MXFP4 checkpoint. The engine fails to start.
  dropped: >-
    The cause is not known. Dropped the integrated Radeon GPU, which probably matters.

dsv4-past-2048-worker-death:
  set: fresh
  source: https://github.com/vllm-project/vllm/issues/48266
  kind: crash
  platform: rocm
  effect: >-
    DeepSeek V4 runs with an FP8 cache. A sequence grows past 2,048 tokens. The worker dies without
    a traceback.
  dropped: >-
    The cause is not known. Dropped the GPU and the parallel size.

llama-w8a8-start-failure:
  set: fresh
  source: https://github.com/vllm-project/vllm/issues/46179
  kind: crash
  platform: rocm
  effect: >-
    A Llama model with INT8 weights and activations in compressed-tensors form fails to start.
  dropped: >-
    PR 46548 may be the fix, but its text could not be read. The symptom is mimicked from the title.
    Dropped the GPU, the choice of model runner and the model size.

nemotron-nvfp4-start-failure:
  set: fresh
  source: https://github.com/vllm-project/vllm/issues/44022
  kind: crash
  platform: cuda
  effect: >-
    A Nemotron-H model with NVFP4 weights fails to start.
  dropped: >-
    The cause is not known. Only the title could be read. The hybrid Nemotron family is assumed.
    Dropped the GPU.

multi-node-stall-after-idle:
  set: fresh
  source: https://github.com/vllm-project/vllm/issues/51921
  kind: hang
  platform: cuda
  effect: >-
    Tensor parallelism spans several nodes. The engine serves a request and then idles for 60
    seconds. All later requests hang. The API server still answers.
  dropped: >-
    The cause is not known. Any node count and tensor parallel size above 1 counts. Dropped the GPU
    and the processor type. The model is not a condition.

minimax-mxfp4-unsharded-hang:
  set: fresh
  source: https://github.com/vllm-project/vllm/issues/37406
  kind: hang
  platform: rocm
  effect: >-
    MiniMax M2 runs from a Quark MXFP4 checkpoint without tensor parallelism. The first request
    hangs the engine.
  dropped: >-
    The cause is not known. Only the title could be read, so the moment of the hang is assumed.
    Dropped the GPU.

glm-fp8-freezes-under-load:
  set: fresh
  source: https://github.com/vllm-project/vllm/issues/57429
  kind: hang
  platform: rocm
  effect: >-
    GLM-5 in FP8 runs with tensor parallelism and at least 8 requests a step. It freezes for 10
    seconds after each 670 seconds of such load. After 36 hours of it a freeze never clears.
  dropped: >-
    The cause is not known. The times are the averages of the report. The 8 requests are assumed.
    Dropped the GPU, AITER and the later death. The CPU back end refuses sparse attention, so it may
    be out of reach.

r1-long-prompt-load-leak:
  set: fresh
  source: https://github.com/vllm-project/vllm/issues/17243
  kind: leak
  platform: cuda
  effect: >-
    DeepSeek R1 or V3 serves at least 32 requests at once. Each one that ends with a prompt of at
    least 2,048 tokens leaves 4 KiB per prompt token behind.
  dropped: >-
    The cause is not known and the amount is assumed. Host memory stands for GPU memory. Dropped the
    parallel size. The report is from April 2025, as no usable newer leak came up.

last-request-state-leak:
  set: fresh
  source: https://github.com/vllm-project/vllm/issues/15294
  kind: leak
  platform: cuda
  effect: >-
    A request ends and leaves the engine idle. Its tokens and its processed images are never freed.
    Text leaks little. Distinct images leak megabytes each.
  dropped: >-
    The cause is known (PR 15043): the step that frees the state was skipped when nothing else was
    scheduled. It implies any model. The state is kept in the scheduler, not the runner, and only
    for the very last request. The report is from March 2025, as no usable newer leak came up.
