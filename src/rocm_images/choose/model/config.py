"""The keys of a checkpoint's config.json that matter here, under each name that they go by."""

from typing import Any

from pydantic import AliasChoices, BaseModel, Field, NonNegativeInt

_INTEGER_METHODS = ("awq", "gptq", "compressed-tensors")


def _any_of(*names: str) -> Any:
    return Field(None, validation_alias=AliasChoices(*names))


class _Precision(BaseModel):
    type: str = "int"
    num_bits: int = 0
    group_size: int | None = None
    block_structure: list[int] | None = None


class _Group(BaseModel):
    weights: _Precision | None = None
    input_activations: _Precision | None = None


class _QuarkTensor(BaseModel):
    dtype: str = ""


class _QuarkScheme(BaseModel):
    weight: _QuarkTensor | list[_QuarkTensor] | None = None


class Quantisation(BaseModel):
    quant_method: str = "an unnamed method"
    quant_algo: str | None = None
    bits: int | None = None
    config_groups: dict[str, _Group] = {}
    weight_block_size: list[int] | None = None
    group_size: int | None = None
    modules_to_not_convert: list[str] | None = None
    global_quant_config: _QuarkScheme = _QuarkScheme()

    @property
    def _weights(self) -> list[_Precision]:
        return [group.weights for group in self.config_groups.values() if group.weights]

    @property
    def block(self) -> int:
        """How many columns share a scale, and so cannot be parted between cards."""
        sizes = [*(self.weight_block_size or ()), self.group_size or 1]
        for each in self._weights:
            sizes += [*(each.block_structure or ()), each.group_size or 1]
        return max(1, *sizes)

    @property
    def kind(self) -> str:
        """The name of its capability, or else of its method."""
        precisions = {(each.type, each.num_bits) for each in self._weights}
        quark = getattr(self.global_quant_config.weight, "dtype", "")
        names = (self.quant_method, self.quant_algo, quark)
        if {"fp8", "fbgemm_fp8", "FP8", "fp8_e4m3"} & {*names} or precisions == {("float", 8)}:
            return "fp8"
        if quark == "fp4":
            return "quark-mxfp4"
        if precisions == {("int", 8)} and any(
            g.input_activations for g in self.config_groups.values()
        ):
            return "int8"
        is_four_bits = self.bits == 4 or precisions == {("int", 4)}
        if is_four_bits and self.quant_method in _INTEGER_METHODS:
            return "int4"
        in_sixteens = any(
            (each.type, each.num_bits, each.group_size) == ("float", 4, 16)
            for each in self._weights
        )
        return "nvfp4" if in_sixteens or self.quant_algo == "NVFP4" else self.quant_method

    @property
    def traits(self) -> set[str]:
        traits = {"quantised", self.quant_method, self.kind, self.format}
        if self.kind == "fp8":
            traits.add("fp8-block" if self.block > 1 else "fp8-tensor")
        return traits

    @property
    def format(self) -> str:
        """As a miniature's record names it. Other methods have loaders and kernels of their own."""
        if self.quant_method == "fp8" and self.weight_block_size:
            return "fp8-block"
        if self.quant_method in ("awq", "gptq") and self.bits not in (None, 4):
            return f"{self.bits}-bit {self.quant_method}"
        if self.quant_method in ("compressed-tensors", "quark") and self.kind != self.quant_method:
            method, kind = self.quant_method.removesuffix("-tensors"), self.kind.split("-")[-1]
            by_block = "-block" if kind == "fp8" and self.block > 1 else ""
            return f"{method}-{kind}{by_block}"
        return self.quant_method


class _Attention(BaseModel):
    n_heads_in_group: int | None = None
    no_op: bool = False
    replace_with_linear: bool = False


class Block(BaseModel):
    """One layer of a model whose layers differ."""

    attention: _Attention = _Attention()


class _LinearLayers(BaseModel):
    full_attn_layers: list[int] = []


class ModelConfig(BaseModel):
    architectures: list[str] | None = None
    model_type: str = ""
    auto_map: dict[str, object] | None = None
    text_config: "ModelConfig | None" = _any_of("text_config", "llm_config", "language_config")
    vision_config: object = None
    quantization_config: Quantisation | None = None
    dtype: object = _any_of("dtype", "torch_dtype")
    longest: NonNegativeInt | None = _any_of("max_position_embeddings", "n_positions", "seq_length")

    layers: NonNegativeInt | None = _any_of("num_hidden_layers", "n_layer", "num_layers")
    width: NonNegativeInt | None = _any_of("hidden_size", "n_embd")
    inner_width: object = _any_of("moe_intermediate_size", "intermediate_size")
    experts: object = _any_of("num_local_experts", "num_experts", "n_routed_experts")
    heads: NonNegativeInt | None = _any_of("num_attention_heads", "n_head")
    kv_heads: NonNegativeInt | None = _any_of("num_key_value_heads", "num_kv_heads")
    head_dim: NonNegativeInt | None = None
    num_global_key_value_heads: NonNegativeInt | None = None
    global_head_dim: NonNegativeInt | None = None
    q_lora_rank: NonNegativeInt | None = None
    kv_lora_rank: NonNegativeInt | None = None
    qk_rope_head_dim: NonNegativeInt | None = None
    index_topk: object = None
    index_head_dim: NonNegativeInt | None = None

    layer_types: list[str] | None = _any_of("layer_types", "layers_block_type")
    block_configs: list[Block] | None = None
    hybrid_override_pattern: str | None = None
    full_attention_interval: NonNegativeInt | None = _any_of(
        "full_attention_interval", "attn_layer_period"
    )
    linear_attn_config: _LinearLayers | None = None
    mamba_d_state: object = None
    sliding_window: object = None
    sliding_window_pattern: object = None
