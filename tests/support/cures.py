"""Programs that show a backport's fault in real vLLM code, and what each prints before and after.

Most of that code is for GPUs, so each program says what stands in for one.
"""

PROGRAM = """
import os, threading, torch
from types import SimpleNamespace as Fields
from unittest.mock import MagicMock
{}
try:
    print(outcome(), flush=True)
except Exception as error:
    print(type(error).__name__, flush=True)
os._exit(0)
"""

AITER_ATTENTION = """
# The real builder's method, with a mock for its configuration, and memory that is not pinned.
from vllm.v1.attention.backend import CommonAttentionMetadata
from vllm.v1.attention.backends.rocm_aiter_fa import AiterFlashAttentionMetadataBuilder as Builder
zeros = torch.zeros
torch.zeros = lambda *sizes, pin_memory=False, **more: zeros(*sizes, **more)

def build(query, length, **more):
    starts, lengths = torch.tensor([0, query], dtype=torch.int32), torch.tensor([length])
    batch = CommonAttentionMetadata(
        query_start_loc=starts, query_start_loc_cpu=starts, seq_lens=lengths, num_reqs=1,
        num_actual_tokens=query, max_query_len=query, max_seq_len=length,
        block_table_tensor=zeros(1, 1), slot_mapping=zeros(query), **more,
    )
    builder = MagicMock(reorder_batch_threshold=1, aot_sliding_window=None, device="cpu")
    return Builder.build(builder, 0, batch)
"""
DRAFT_STEP = f"""{AITER_ATTENTION}
def outcome():  # As Model Runner V2's drafter asks for it.
    return build(1, 9).num_decodes
"""
NO_CONTEXT = f"""{AITER_ATTENTION}
def outcome():
    return build(4, 4, seq_lens_cpu_upper_bound=torch.tensor([5])).num_extends
"""
PAST_THE_DEADLINE = """
from vllm.distributed.device_communicators.shm_broadcast import MessageQueue
writer = MessageQueue(1, 0, connect_ip="127.0.0.1")
reader = MessageQueue.create_from_handle(writer.export_handle(), 0)

def outcome():
    ended = []
    def read():
        try:
            reader.dequeue(timeout=-0.5)
        except TimeoutError:
            ended.append("timed out")
    thread = threading.Thread(target=read)
    thread.start()
    thread.join(10)
    return ended
"""
BAD_WORDS = """
# Without Triton the kernel is a plain function. One list stands in for the GPU's memory.
from vllm.v1.worker.gpu.sample import bad_words
memory, place = [], [0, 0]
bad_words.tl = Fields(load=memory.__getitem__, store=memory.__setitem__)
bad_words.tl.program_id = place.__getitem__

def put(*values):
    memory.extend(values)
    return len(memory) - len(values)

def outcome():
    "The positions that ban 8, when the phrase is (7, 8), the answer ends in 5 and drafts are 7, 6."
    logits = put(*[0] * 30)
    arguments = [logits, 10, put(0, 0, 0), put(7, 8), 0, put(0, 2), 0, put(1), put(1, 5), 0]
    arguments += [put(1), put(2), put(5, 7, 6), put(0, 1, 2)]
    for place[0] in range(3):
        bad_words._bad_words_kernel(*arguments)
    return [position for position in range(3) if memory[logits + 10 * position + 8]]
"""
ALL_LOGPROBS = """
# The real method, with a mock for the buffers that a GPU maps.
from vllm import SamplingParams
from vllm.v1.worker.gpu.sample.states import SamplingStates

def outcome():
    states = MagicMock(vocab_size=1000, num_logprobs=[None] * 3)
    for index, wanted in enumerate([None, 5, -1]):
        SamplingStates.add_request(states, index, SamplingParams(logprobs=wanted))
    return states.num_logprobs
"""
NO_GRAMMAR = """
# What the API server does with a request, and then what the engine does.
import xgrammar
from vllm.sampling_params import SamplingParams, StructuredOutputsParams
from vllm.v1.structured_output.request import get_structured_output_key

def fate(**constraint):
    params = SamplingParams(structured_outputs=StructuredOutputsParams(**constraint))
    try:
        params._validate_structured_outputs(Fields(backend="xgrammar"), MagicMock())
    except ValueError:
        return "refused"
    try:
        xgrammar.Grammar.from_json_schema(get_structured_output_key(params.structured_outputs)[1])
    except Exception:
        return "fatal"
    return "served"

def outcome():
    return [fate(json_object=False), fate(json=""), fate(json='{"type": "integer"}')]
"""
NO_NUMBER = """
from vllm import SamplingParams
from vllm.v1.sample.sampler import Sampler

def fate(temperature):
    try:
        accepted = torch.tensor([SamplingParams(temperature=temperature).temperature])
    except ValueError:
        return "refused"
    logits = Sampler.apply_temperature(torch.tensor([[1, -torch.inf]]), accepted, True)
    return "NaN" if logits.isnan().any() else "served"

def outcome():
    return [fate(torch.nan), fate(torch.inf), fate(0.7)]
"""
RESERVED_PORTS = """
os.environ.update(VLLM_PORT="29500", VLLM_DP_MASTER_PORT="29498")
from vllm.utils.network_utils import get_open_port, get_open_ports_list

def outcome():
    found = get_open_ports_list(2)
    thread = threading.Thread(target=lambda: found.append(get_open_port()))
    thread.start()
    thread.join(10)
    return found
"""
PORT_TAKEN = """
import socket
from vllm.distributed.device_communicators import shm_broadcast
find, rivals = shm_broadcast.get_open_port, []

def find_and_lose_once():
    port = find()
    if not rivals:
        rivals.append(socket.create_server(("127.0.0.1", port)))
    return port

def outcome():
    shm_broadcast.get_open_port = find_and_lose_once
    writer = shm_broadcast.MessageQueue(1, 0, connect_ip="127.0.0.1")
    reader = shm_broadcast.MessageQueue.create_from_handle(writer.export_handle(), 0)
    threading.Thread(target=writer.wait_until_ready).start()
    reader.wait_until_ready()
    return "connected"
"""
ENDLESS_PROMPT = """
from vllm.renderers.params import TokenizeParams

def outcome():
    "How much of the prompt the tokenizer is given, and its ends."
    seen = []
    for side in ("left", "right"):
        params = TokenizeParams(max_total_tokens=99, truncate_prompt_tokens=5, truncation_side=side)
        prompt = {"prompt": "a" + "-" * 999_998 + "z"}
        text = params.apply_pre_tokenization(Fields(max_chars_per_token=10), prompt)["prompt"]
        seen.append(f"{text[0]}{len(text)}{text[-1]}")
    return " ".join(seen)
"""
FAILED_DOWNLOAD = """
import asyncio, contextlib
from vllm.entrypoints.chat_utils import AsyncMultiModalItemTracker as Tracker

async def fail():
    raise OSError

async def tasks_left():
    items = {"image": [fail, lambda: asyncio.sleep(600)]}
    with contextlib.suppress(OSError):
        await Tracker.resolve_items(MagicMock(_items_by_modality=items))
    await asyncio.sleep(0.1)
    return len(asyncio.all_tasks()) - 1

def outcome():
    return asyncio.run(tasks_left())
"""
BATCH_OF_CHATS = """
# The real methods, with one made-up answer in place of the engine.
import asyncio
from vllm.entrypoints.openai.chat_completion.batch_serving import OpenAIServingChatBatch as Serving
from vllm.logprobs import Logprob
from vllm.outputs import CompletionOutput

async def answers():
    output = CompletionOutput(0, "Hi", [7], -0.1, [{7: Logprob(-0.1, 1, "Hi")}], None, "stop")
    yield Fields(prompt_token_ids=[1], encoder_prompt_token_ids=None, outputs=[output])

def outcome():
    serving = Serving.__new__(Serving)
    serving.response_role, serving.system_fingerprint = "assistant", None
    serving.return_tokens_as_token_ids = False
    request = MagicMock(top_logprobs=1, return_token_ids=True, echo=False)
    arguments = request, [answers()], "id", "model", [[]], MagicMock(), MagicMock()
    (choice,) = asyncio.run(serving.chat_completion_full_generator_batch(*arguments)).choices
    return f"{choice.logprobs.content[0].token} {choice.token_ids}"
"""
MEDIA_CACHES = """
# The real caches of both processes, with room for two pictures, and the processor's use of them.
# A mock stands in for the configuration, and a tensor of one letter for a preprocessed picture.
from vllm.multimodal import MULTIMODAL_REGISTRY, cache, inputs
from vllm.multimodal.processing import BaseMultiModalProcessor as Processor
maker = cache if hasattr(cache, "processor_cache_from_config") else MULTIMODAL_REGISTRY
type(MULTIMODAL_REGISTRY).supports_multimodal_inputs = lambda *_: True
config = MagicMock(parallel_config=Fields(_api_process_count=1, data_parallel_size=1))
config.model_config.get_multimodal_config.return_value = Fields(
    mm_processor_cache_gb=2500 / 2**30, mm_processor_cache_type="lru",
    allow_missing_mm_embeddings=False,
)

def preprocess(sender, key, letter):
    pixels = torch.full([1000], ord(letter), dtype=torch.uint8)
    field = inputs.MultiModalFieldElem(data=pixels, field=inputs.MultiModalBatchedField())
    found = [key], sender.is_cached([key]), [inputs.MultiModalKwargsItem({"pixels": field})], [[]]
    merged, _ = Processor._merge_mm_kwargs(None, sender, *({"image": each} for each in found))
    return merged["image"][0]

def seen(requests):
    "What the model gets. A request with - is lost on the way, and ax is picture x under a's id."
    sender = maker.processor_cache_from_config(config)
    receiver = maker.engine_receiver_cache_from_config(config)
    letters = ""
    for request in requests.split():
        key, letter = request.strip("-")[0], request[-1]
        data = preprocess(sender, key, letter)
        if request.startswith("-"):
            continue
        feature = inputs.MultiModalFeatureSpec(
            data=data, modality="image", identifier=key, mm_position=None
        )
        try:
            receiver.get_and_update_features([feature])
            letters += chr(feature.data["pixels"].data[0])
        except (AssertionError, RuntimeError):
            letters += "!"
    return letters

def outcome():
    "Nothing lost; a new picture lost; a known one, which changes the order; an id used again."
    return " ".join(map(seen, ["a b a c a", "-a a", "a b -a c a", "a -b -c ax"]))
"""
ENDLESS_EVICTION = """
from vllm.utils.cache import LRUCache

def outcome():
    cache = LRUCache(1)
    cache.touch("never stored")
    thread = threading.Thread(target=cache.update, args=[{"a": 1, "b": 2}])
    thread.start()
    thread.join(10)
    return "spins" if thread.is_alive() else list(cache)
"""
MIN_TOKENS = """
# The real batch and logits processor. The loop does what the runner does with async scheduling.
import inspect
from vllm import SamplingParams
from vllm.v1.sample.logits_processor import LogitsProcessors, MinTokensLogitsProcessor
from vllm.v1.worker.gpu_input_batch import CachedRequestState, InputBatch

def outcome():
    cpu, takes = torch.device("cpu"), inspect.signature(InputBatch).parameters
    ban = MinTokensLogitsProcessor(None, cpu, False)
    batch = InputBatch(
        max_num_reqs=2, max_model_len=64, max_num_batched_tokens=64, device=cpu, vocab_size=9,
        block_sizes=[16], kernel_block_sizes=[16], max_num_blocks_per_req=[4],
        logitsprocs=LogitsProcessors([ban]), **dict.fromkeys({"pin_memory"} & {*takes}, False),
    )
    joining = {0: SamplingParams(min_tokens=8), 5: SamplingParams(presence_penalty=1)}
    for step in range(16):
        if asked := joining.get(step):
            batch.add_request(CachedRequestState(str(step), [1], [], asked, None, ([1],), 0, []))
        batch.refresh_metadata()
        if not ban.min_toks:
            return f"may end after {step} tokens"
        batch.update_async_output_token_ids()
        for tokens in batch.req_output_token_ids:
            tokens.append(-1)
        batch.prev_req_id_to_index = dict(batch.req_id_to_index)
        batch.set_async_sampled_token_ids(torch.tensor([[7], [7]]), MagicMock())
"""
PICTURE_IN_CHUNKS = """
# The real platform's method, with a mock for the configuration of a model such as Gemma 3.
import sys
sys.modules["amdsmi"] = MagicMock()
sys.modules["amdsmi"].amdsmi_get_gpu_asic_info.return_value = {"target_graphics_version": "gfx1100"}
from vllm.platforms.rocm import RocmPlatform

def outcome():
    config = MagicMock()
    config.compilation_config.cudagraph_mode.has_full_cudagraphs.return_value = False
    config.scheduler_config.disable_chunked_mm_input = False
    RocmPlatform.check_and_update_config(config)
    return "whole" if config.scheduler_config.disable_chunked_mm_input else "split"
"""
WINDOW = """
# The real back end, with a mock for its kernels. They keep a key that is less than this far back.
from vllm.v1.attention.backends import rocm_attn
rocm_attn.PagedAttention = MagicMock(split_kv_cache=lambda *_, **__: (None, None))
kernels = rocm_attn.chunked_prefill_paged_decode = MagicMock()

def window_for(size):
    attention = rocm_attn.RocmAttentionImpl(1, 64, 1.0, 1, None, size, "auto")
    token, batch = torch.zeros(1, 1, 64), MagicMock(use_cascade=False, num_actual_tokens=1)
    attention.forward(MagicMock(), token, token, token, MagicMock(), batch, token)
    return max(kernels.call_args.kwargs["sliding_window"], 0)

def outcome():
    return [window_for(64), window_for(None)]
"""
TEXT_LAYERS = """
# vLLM's real configuration of Gemma 3, from a folder that has only its config.json.
import tempfile, transformers
from vllm.config import ModelConfig, VllmConfig

def outcome():
    folder, names = tempfile.mkdtemp(), ["Gemma3ForConditionalGeneration"]
    transformers.Gemma3Config(architectures=names).save_pretrained(folder)
    whole = VllmConfig(ModelConfig(folder, skip_tokenizer_init=True, max_model_len=512))
    text = whole.with_hf_config(whole.model_config.hf_config.text_config, ["Gemma3ForCausalLM"])
    return "both ways" if text.model_config.is_mm_prefix_lm else "backward"
"""
PADDED_PROMPT = """
# The real scheduler, which is told of drafts and recurrent layers that the CPU would not serve.
import transformers
from vllm import SamplingParams
from vllm.config import CacheConfig, ModelConfig, VllmConfig
from vllm.v1.core.sched.scheduler import Scheduler
from vllm.v1.kv_cache_interface import KVCacheConfig
from vllm.v1.request import Request

def scheduled_beside_another(has_state):
    transformers.LlamaConfig(architectures=["LlamaForCausalLM"]).save_pretrained("/tmp/m")
    cache = CacheConfig(block_size=128, enable_prefix_caching=False)
    cache.num_gpu_blocks = 9
    model = ModelConfig("/tmp/m", skip_tokenizer_init=True, max_model_len=256)
    config = VllmConfig(model_config=model, cache_config=cache)
    scheduler = Scheduler(config, KVCacheConfig(9, [], []), MagicMock(), block_size=128)
    scheduler.num_spec_tokens, scheduler.has_mamba_layers = 2, has_state
    running = Request("running", [5, 6], SamplingParams(), None)
    scheduler.add_request(running)
    scheduler.schedule()
    running.append_output_token_ids(7)
    scheduler.add_request(Request("new", [5], SamplingParams(), None))
    return scheduler.schedule().num_scheduled_tokens["new"]

def outcome():
    return [scheduled_beside_another(has_state) for has_state in (True, False)]
"""
PICTURE_GRID = """
from PIL import Image
from transformers import Mistral3Config, PixtralImageProcessor
from vllm.model_executor.models.mistral3 import Mistral3HFEncoderInfo
def outcome():
    made = PixtralImageProcessor()(Image.new("RGB", (128, 96)), patch_size=28).image_sizes[0]
    info = Mistral3HFEncoderInfo(Mistral3Config(), 1540)
    columns, rows = info.get_patch_grid_size(image_width=128, image_height=96)
    return f"{columns * rows} places for {int(made[0] * made[1]) // 28**2} tokens"
"""
SCRATCH = """
# The real builder, with a mock for the configuration of a model that has 48 heads elsewhere.
from vllm.v1.attention.backends.triton_attn import TritonAttentionMetadataBuilder as Builder
def outcome():
    config = MagicMock()
    config.model_config.get_num_attention_heads.return_value = 48
    config.model_config.get_num_kv_heads.return_value = 8
    config.model_config.get_head_size.return_value = 128
    config.compilation_config.static_forward_context = {"sliding": Fields(num_heads=64)}
    builder = Builder(MagicMock(), ["sliding"], config, "cpu")
    return f"room for {builder.softmax_segm_max.shape[1]} heads"
"""
PAST_THE_END = """
# The real kernel in Triton's interpreter. A request fills most of five blocks of 80 tokens,
# and the entry after its row of the table names a block that reads as NaN.
import sys
os.environ["TRITON_INTERPRET"] = "1"
from vllm import triton_utils
sys.path.append("/packages")
import triton
triton_utils.triton, triton_utils.tl = triton, triton.language
sys.modules["vllm.platforms.rocm"] = Fields(use_rocm_custom_paged_attention=lambda *_: False)
from vllm.v1.attention.ops.chunked_prefill_paged_decode import chunked_prefill_paged_decode
def outcome():
    torch.manual_seed(0)
    query, keys, values = torch.randn(1, 1, 32), torch.randn(6, 80, 32), torch.randn(6, 80, 32)
    keys[5] = values[5] = torch.nan
    wanted = (keys.flatten(0, 1)[:398] @ query[0, 0]).softmax(0) @ values.flatten(0, 1)[:398]
    key_cache = keys.view(6, 1, 80, 8, 4).transpose(2, 3).contiguous()
    value_cache = values.view(6, 1, 80, 32).transpose(2, 3).contiguous()
    table, one = torch.arange(10, dtype=torch.int32).view(2, 5), torch.ones(1)
    output, starts, lengths = torch.zeros(1, 1, 32), torch.tensor([0, 1]), torch.tensor([398])
    chunked_prefill_paged_decode(
        query, query, query, output, "auto", key_cache, value_cache, table, starts, lengths,
        398, 1, one, one, sm_scale=1.0,
    )
    return f"off by {(output - wanted).abs().max():.3f}"
"""

CASES = {
    "0025": (NO_CONTEXT, "RuntimeError", "1"),
    "0026": (PAST_THE_DEADLINE, "[]", "['timed out']"),
    "0027": (BAD_WORDS, "[2]", "[1]"),
    "0028": (ALL_LOGPROBS, "[-1, 5, -1]", "[-1, 5, 1000]"),
    "0029": (DRAFT_STEP, "AssertionError", "1"),
    "0030": (NO_GRAMMAR, "['fatal', 'fatal', 'served']", "['refused', 'refused', 'served']"),
    "0031": (NO_NUMBER, "['NaN', 'NaN', 'served']", "['refused', 'refused', 'served']"),
    "0032": (RESERVED_PORTS, "[29500, 29501]", "[29508, 29509, 29508]"),
    "0033": (PORT_TAKEN, "ZMQError", "connected"),
    "0034": (ENDLESS_PROMPT, "a1000000z a1000000z", "-1000z a1000-"),
    "0035": (FAILED_DOWNLOAD, "1", "0"),
    "0036": (BATCH_OF_CHATS, "token_id:7 [7]", "Hi [7]"),
    "0055": (MEDIA_CACHES, "abaca ! abc! ax", "abaca a abca ax"),
    "0056": (MEDIA_CACHES, "abaca ! abc! aa", "abaca a abca ax"),
    "0057": (ENDLESS_EVICTION, "spins", "['b']"),
    "0058": (MIN_TOKENS, "may end after 13 tokens", "may end after 8 tokens"),
    "0060": (PICTURE_IN_CHUNKS, "split", "whole"),
    "0066": (WINDOW, "[63, 0]", "[64, 0]"),
    "0067": (TEXT_LAYERS, "backward", "both ways"),
    "0071": (PADDED_PROMPT, "[3, 3]", "[1, 3]"),
    "0077": (PICTURE_GRID, "15 places for 20 tokens", "20 places for 20 tokens"),
    "0082": (SCRATCH, "room for 48 heads", "room for 64 heads"),
    "0083": (PAST_THE_END, "off by nan", "off by 0.000"),
}
PACKAGES = {"0083": ["triton==3.6.0"]}
"""What a program finds in /packages."""
RELEASES = dict.fromkeys(CASES, ("0.23.0",)) | {
    "0055": ("0.35.0", "0.36.0"),
    "0056": ("0.23.0", "0.30.0"),
    "0058": ("0.23.0", "0.30.0"),
    "0066": ("0.23.0", "0.30.0"),
    "0071": ("0.30.0", "0.35.0", "0.36.0"),
    "0077": ("0.30.0",),
}
