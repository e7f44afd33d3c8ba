# The shapes of the bundled miniatures, by the real model. Each is what a scenario's server starts
# from if its miniature is `of` that model. docs/miniatures.md describes the keys.

meta-llama/Llama-3.1-8B-Instruct:
  vllm: ">=0.23"
  memory: 5
  miniature:
    config:
      architectures: [LlamaForCausalLM]
      model_type: llama
      num_hidden_layers: 2
      hidden_size: 4096
      intermediate_size: 14336
      num_attention_heads: 32
      num_key_value_heads: 8
      head_dim: 128
      rms_norm_eps: 1.0e-5
      max_position_embeddings: 131072
      rope_theta: 500000.0
      rope_scaling:
        {rope_type: llama3, factor: 8.0, low_freq_factor: 1.0, high_freq_factor: 4.0, original_max_position_embeddings: 8192}

Qwen/Qwen2.5-7B-Instruct:
  vllm: ">=0.23"
  memory: 5
  miniature:
    config:
      architectures: [Qwen2ForCausalLM]
      model_type: qwen2
      num_hidden_layers: 2
      hidden_size: 3584
      intermediate_size: 18944
      num_attention_heads: 28
      num_key_value_heads: 4
      max_position_embeddings: 32768
      rope_theta: 1000000.0

Qwen/Qwen3-8B:
  vllm: ">=0.23"
  memory: 5
  miniature:
    config:
      architectures: [Qwen3ForCausalLM]
      model_type: qwen3
      num_hidden_layers: 2
      hidden_size: 4096
      intermediate_size: 12288
      num_attention_heads: 32
      num_key_value_heads: 8
      head_dim: 128
      max_position_embeddings: 40960
      rope_theta: 1000000.0

Qwen/Qwen3-30B-A3B:
  vllm: ">=0.23"
  memory: 5
  miniature:
    config:
      architectures: [Qwen3MoeForCausalLM]
      model_type: qwen3_moe
      num_hidden_layers: 2
      num_experts: 16
      num_experts_per_tok: 8
      norm_topk_prob: true
      hidden_size: 2048
      intermediate_size: 6144
      moe_intermediate_size: 768
      num_attention_heads: 32
      num_key_value_heads: 4
      head_dim: 128
      max_position_embeddings: 40960
      rope_theta: 1000000.0

Qwen/Qwen3-VL-4B-Instruct:
  vllm: ">=0.23"
  memory: 5
  arguments: &qwen-arguments {limit-mm-per-prompt: {image: 2, video: 0}, skip-mm-profiling: true}
  miniature:
    <<: &qwen-pictures
      special_tokens:
        {image_token: <|image_pad|>, video_token: <|video_pad|>, vision_start_token: <|vision_start|>,
         vision_end_token: <|vision_end|>}
      picture: <|vision_start|><|image_pad|><|vision_end|>
      processor:
        {processor_class: Qwen3VLProcessor, image_processor_type: Qwen2VLImageProcessor,
         video_processor_type: Qwen3VLVideoProcessor, patch_size: 16, merge_size: 2, temporal_patch_size: 2,
         size: {shortest_edge: 16384, longest_edge: 262144}, image_mean: [0.5, 0.5, 0.5], image_std: [0.5, 0.5, 0.5]}
    config:
      architectures: [Qwen3VLForConditionalGeneration]
      model_type: qwen3_vl
      <<: &qwen-tokens {image_token_id: 3, video_token_id: 4, vision_start_token_id: 5, vision_end_token_id: 6}
      tie_word_embeddings: true
      text_config:
        model_type: qwen3_vl_text
        num_hidden_layers: 2
        hidden_size: 2560
        intermediate_size: 9728
        num_attention_heads: 32
        num_key_value_heads: 8
        head_dim: 128
        tie_word_embeddings: true
        max_position_embeddings: 262144
        rope_theta: 5000000.0
        rope_scaling: {rope_type: default, mrope_interleaved: true, mrope_section: [24, 20, 20]}
      vision_config:
        {model_type: qwen3_vl, depth: 2, deepstack_visual_indexes: [0], hidden_size: 1024, intermediate_size: 4096,
         num_heads: 16, out_hidden_size: 2560}

Qwen/Qwen3.5-35B-A3B:
  vllm: ">=0.23"
  memory: 5
  # The CPU has linear attention in no other data type.
  arguments: {<<: *qwen-arguments, dtype: bfloat16}
  miniature:
    <<: *qwen-pictures
    # A gate halves its attention, and linear attention would make its values much alike.
    gains: &gated {o_proj: 5, q_norm: 1.5, embed_tokens: 32}
    config:
      architectures: [Qwen3_5MoeForConditionalGeneration]
      model_type: qwen3_5_moe
      <<: *qwen-tokens
      text_config:
        model_type: qwen3_5_moe_text
        num_experts: 16
        num_experts_per_tok: 8
        hidden_size: 2048
        moe_intermediate_size: 512
        shared_expert_intermediate_size: 512
        <<: &qwen-linear-attention
          num_hidden_layers: 2
          layer_types: [linear_attention, full_attention]
          num_attention_heads: 16
          num_key_value_heads: 2
          head_dim: 256
          linear_num_key_heads: 16
          linear_num_value_heads: 32
          linear_key_head_dim: 128
          linear_value_head_dim: 128
          linear_conv_kernel_dim: 4
          mamba_ssm_dtype: float32
          max_position_embeddings: 262144
          rope_parameters:
            {rope_type: default, rope_theta: 10000000.0, partial_rotary_factor: 0.25, mrope_interleaved: true,
             mrope_section: [11, 11, 10]}
      vision_config:
        {model_type: qwen3_5_moe, depth: 1, hidden_size: 1152, intermediate_size: 4304, num_heads: 16,
         out_hidden_size: 2048, deepstack_visual_indexes: []}

google/gemma-3-4b-it:
  vllm: ">=0.23"
  memory: 5
  arguments: {limit-mm-per-prompt: {image: 2}, skip-mm-profiling: true, chat-template-content-format: openai}
  miniature:
    renames: {'^vision_tower\.(?!vision_model)': vision_tower.vision_model.}
    special_tokens:
      {image_token: <image_soft_token>, boi_token: <start_of_image>, eoi_token: <end_of_image>,
       one: "\n", two: "\n\n", three: "\n\n\n", four: "\n\n\n\n"}  # vLLM looks these up
    picture: <start_of_image>
    processor:
      {processor_class: Gemma3Processor, image_processor_type: Gemma3ImageProcessor, image_seq_length: 256,
       size: {height: 896, width: 896}, image_mean: [0.5, 0.5, 0.5], image_std: [0.5, 0.5, 0.5]}
    config:
      architectures: [Gemma3ForConditionalGeneration]
      model_type: gemma3
      image_token_index: 3
      boi_token_index: 4
      eoi_token_index: 5
      mm_tokens_per_image: 256
      text_config:
        model_type: gemma3_text
        num_hidden_layers: 2
        layer_types: [sliding_attention, full_attention]
        hidden_size: 2560
        intermediate_size: 10240
        num_attention_heads: 8
        num_key_value_heads: 4
        head_dim: 256
        sliding_window: 1024
        rope_scaling: {rope_type: linear, factor: 8.0}
      vision_config:
        {model_type: siglip_vision_model, num_hidden_layers: 1, hidden_size: 1152, intermediate_size: 4304,
         num_attention_heads: 16, image_size: 896, patch_size: 14, vision_use_head: false}

google/gemma-4-26B-A4B-it:
  vllm: ">=0.23"
  memory: 5
  miniature:
    gains: {k_norm: 0.0625}  # Its attention does not divide by the size of a head.
    config:
      architectures: [Gemma4ForCausalLM]
      model_type: gemma4_text
      num_hidden_layers: 2
      layer_types: [sliding_attention, full_attention]
      enable_moe_block: true
      num_experts: 16
      top_k_experts: 8
      hidden_size: 2816
      intermediate_size: 2112
      moe_intermediate_size: 704
      hidden_size_per_layer_input: 0
      num_attention_heads: 16
      num_key_value_heads: 8
      head_dim: 256
      num_global_key_value_heads: 2
      global_head_dim: 512
      attention_k_eq_v: true
      sliding_window: 1024
      final_logit_softcapping: 30.0
      max_position_embeddings: 262144

openai/gpt-oss-20b:
  vllm: ">=0.23"
  memory: 5
  # 0.23 looks for the end of the model's reasoning, and would heed no grammar before it.
  arguments: {structured-outputs-config: {enable_in_reasoning: true}}
  miniature:
    special_tokens: {end_of_message: <|end|>}
    chats: false  # vLLM writes its chats with the real tokenizer, whatever the model has.
    gains: {q_proj: 1.1}  # YaRN sharpens its attention.
    config:
      architectures: [GptOssForCausalLM]
      model_type: gpt_oss
      num_hidden_layers: 2
      layer_types: [sliding_attention, full_attention]
      num_local_experts: 8
      num_experts_per_tok: 4
      hidden_size: 2880
      intermediate_size: 2880
      num_attention_heads: 64
      num_key_value_heads: 8
      head_dim: 64
      sliding_window: 128
      swiglu_limit: 7.0
      max_position_embeddings: 131072
      rope_theta: 150000.0
      rope_scaling:
        {rope_type: yarn, factor: 32.0, beta_fast: 32.0, beta_slow: 1.0, truncate: false, original_max_position_embeddings: 4096}

MiniMaxAI/MiniMax-M2:
  vllm: ">=0.23"
  memory: 5
  miniature:
    # With the usual ones, FP8 would move the answers as far as a fault of the experts does.
    gains: {q_norm: 1.75, \.gate\.weight: 1, experts.down_proj: 1.2}
    config:
      architectures: [MiniMaxM2ForCausalLM]
      model_type: minimax_m2
      num_hidden_layers: 2
      num_local_experts: 16
      num_experts_per_tok: 8
      scoring_func: sigmoid
      use_routing_bias: true
      hidden_size: 3072
      intermediate_size: 1536
      num_attention_heads: 48
      num_key_value_heads: 8
      head_dim: 128
      rotary_dim: 64
      partial_rotary_factor: 0.5
      max_position_embeddings: 196608
      rope_theta: 5000000.0

zai-org/GLM-4.7-Flash:
  vllm: ">=0.23"
  memory: 5
  miniature:
    # Its sigmoid would saturate, and a near tie of two experts would matter too much.
    gains: {\.gate\.weight: 1, \.experts\.down_proj: 0.65}
    config:
      architectures: [Glm4MoeLiteForCausalLM]
      model_type: glm4_moe_lite
      num_hidden_layers: 2
      first_k_dense_replace: 1
      n_routed_experts: 16
      n_shared_experts: 1
      num_experts_per_tok: 4
      n_group: 1
      topk_group: 1
      topk_method: noaux_tc
      norm_topk_prob: true
      routed_scaling_factor: 1.8
      hidden_size: 2048
      intermediate_size: 10240
      moe_intermediate_size: 1536
      num_attention_heads: 20
      num_key_value_heads: 20
      q_lora_rank: 768
      kv_lora_rank: 512
      qk_nope_head_dim: 192
      qk_rope_head_dim: 64
      v_head_dim: 256
      max_position_embeddings: 202752
      rope_theta: 1000000.0

zai-org/GLM-5:
  vllm: ">=0.23"
  memory: 10
  miniature:
    # With the usual ones, FP8 would move the answers as far as a fault of the experts does.
    gains: {q_b_proj: 1.15, \.gate\.weight: 1, e_score: 4, experts.down_proj: 2.1}
    config:
      architectures: [GlmMoeDsaForCausalLM]
      model_type: glm_moe_dsa
      num_hidden_layers: 2
      first_k_dense_replace: 1
      n_routed_experts: 16
      n_shared_experts: 1
      num_experts_per_tok: 8
      n_group: 1
      topk_group: 1
      topk_method: noaux_tc
      scoring_func: sigmoid
      norm_topk_prob: true
      routed_scaling_factor: 2.5
      hidden_size: 6144
      intermediate_size: 12288
      moe_intermediate_size: 2048
      num_attention_heads: 64
      num_key_value_heads: 64
      q_lora_rank: 2048
      kv_lora_rank: 512
      qk_nope_head_dim: 192
      qk_rope_head_dim: 64
      v_head_dim: 256
      index_topk: 2048
      index_n_heads: 32
      index_head_dim: 128
      indexer_rope_interleave: true
      rope_interleave: true
      max_position_embeddings: 202752
      rope_theta: 1000000.0

deepseek-ai/DeepSeek-V3:
  vllm: ">=0.23"
  memory: 10
  miniature:
    # With the usual ones, FP8 would move the answers as far as a fault of the experts does.
    gains: {q_b_proj: 0.6, \.gate\.weight: 1, e_score: 2, experts.down_proj: 1.9}
    config: &deepseek-v3
      architectures: [DeepseekV3ForCausalLM]
      model_type: deepseek_v3
      num_hidden_layers: 2
      first_k_dense_replace: 1
      n_routed_experts: 32
      n_shared_experts: 1
      num_experts_per_tok: 8
      n_group: 8
      topk_group: 4
      topk_method: noaux_tc
      scoring_func: sigmoid
      norm_topk_prob: true
      routed_scaling_factor: 2.5
      hidden_size: 7168
      intermediate_size: 18432
      moe_intermediate_size: 2048
      num_attention_heads: 128
      num_key_value_heads: 128
      q_lora_rank: 1536
      kv_lora_rank: 512
      qk_nope_head_dim: 128
      qk_rope_head_dim: 64
      v_head_dim: 128
      max_position_embeddings: 163840
      rope_theta: 10000.0
      rope_scaling:
        {type: yarn, factor: 40.0, beta_fast: 32.0, beta_slow: 1.0, mscale: 1.0, mscale_all_dim: 1.0,
         original_max_position_embeddings: 4096}

nvidia/NVIDIA-Nemotron-3-Nano-30B-A3B-BF16:
  vllm: ">=0.23"
  memory: 5
  miniature:
    gains: {\.gate\.weight: 1, experts.down_proj: 0.6}  # So a near tie of two experts matters less.
    config:
      architectures: [NemotronHForCausalLM]
      model_type: nemotron_h
      num_hidden_layers: 3
      hybrid_override_pattern: M*E
      n_routed_experts: 16
      n_shared_experts: 1
      num_experts_per_tok: 6
      n_group: 1
      topk_group: 1
      norm_topk_prob: true
      routed_scaling_factor: 2.5
      hidden_size: 2688
      intermediate_size: 1856
      moe_intermediate_size: 1856
      moe_shared_expert_intermediate_size: 3712
      num_attention_heads: 32
      num_key_value_heads: 2
      head_dim: 128
      mamba_num_heads: 64
      mamba_head_dim: 64
      n_groups: 8
      ssm_state_size: 128
      chunk_size: 128
      max_position_embeddings: 262144

LiquidAI/LFM2-1.2B:
  vllm: ">=0.23"
  memory: 5
  miniature:
    config:
      architectures: [Lfm2ForCausalLM]
      model_type: lfm2
      num_hidden_layers: 2
      layer_types: [conv, full_attention]
      hidden_size: 2048
      block_dim: 2048
      conv_dim: 2048
      block_ff_dim: 12288
      conv_L_cache: 3
      num_attention_heads: 32
      num_key_value_heads: 8
      max_position_embeddings: 128000
      rope_theta: 1000000.0

meta-llama/Llama-3.2-1B-Instruct:
  vllm: ">=0.23"
  memory: 5
  miniature:
    config:
      architectures: [LlamaForCausalLM]
      model_type: llama
      num_hidden_layers: 2
      hidden_size: 2048
      intermediate_size: 8192
      num_attention_heads: 32
      num_key_value_heads: 8
      head_dim: 64
      tie_word_embeddings: true
      max_position_embeddings: 131072
      rope_theta: 500000.0
      rope_scaling:
        {rope_type: llama3, factor: 32.0, low_freq_factor: 1.0, high_freq_factor: 4.0, original_max_position_embeddings: 8192}

meta-llama/Llama-4-Scout-17B-16E-Instruct:
  vllm: ">=0.23"
  memory: 6
  miniature:
    gains: {\.experts\.down_proj: 1.4}
    config:
      architectures: [Llama4ForCausalLM]
      model_type: llama4_text
      num_hidden_layers: 2
      no_rope_layers: [1, 0]
      num_local_experts: 3
      num_experts_per_tok: 1
      hidden_size: 5120
      intermediate_size: 8192
      intermediate_size_mlp: 16384
      num_attention_heads: 40
      num_key_value_heads: 8
      head_dim: 128
      use_qk_norm: true
      attention_chunk_size: 8192
      max_position_embeddings: 131072
      rope_theta: 500000.0

mistralai/Mistral-Small-3.2-24B-Instruct-2506:
  vllm: ">=0.23"
  memory: 6
  arguments: {limit-mm-per-prompt: {image: 2}, skip-mm-profiling: true, chat-template-content-format: openai}
  miniature:
    special_tokens: {image_token: "[IMG]", image_break_token: "[IMG_BREAK]", image_end_token: "[IMG_END]"}
    picture: "[IMG]"
    processor:
      {processor_class: PixtralProcessor, image_processor_type: PixtralImageProcessor, patch_size: 14,
       spatial_merge_size: 2, size: {longest_edge: 1540}, image_mean: [0.5, 0.5, 0.5], image_std: [0.5, 0.5, 0.5]}
    config:
      architectures: [Mistral3ForConditionalGeneration]
      model_type: mistral3
      image_token_index: 3
      spatial_merge_size: 2
      tie_word_embeddings: false
      text_config:
        {model_type: mistral, num_hidden_layers: 2, hidden_size: 5120, intermediate_size: 32768,
         num_attention_heads: 32, num_key_value_heads: 8, head_dim: 128, sliding_window: null,
         max_position_embeddings: 131072, rope_theta: 1000000000.0}
      vision_config:
        {model_type: pixtral, num_hidden_layers: 1, hidden_size: 1024, intermediate_size: 4096,
         num_attention_heads: 16, head_dim: 64, hidden_act: silu, image_size: 1540, patch_size: 14}

mistralai/Mixtral-8x7B-Instruct-v0.1:
  vllm: ">=0.23"
  memory: 6
  miniature:
    gains: {experts.down_proj: 0.55}  # So a near tie of two experts matters less.
    config:
      architectures: [MixtralForCausalLM]
      model_type: mixtral
      num_hidden_layers: 1
      num_local_experts: 4
      num_experts_per_tok: 2
      hidden_size: 4096
      intermediate_size: 14336
      num_attention_heads: 32
      num_key_value_heads: 8
      head_dim: 128
      max_position_embeddings: 32768
      rope_theta: 1000000.0

microsoft/Phi-4-mini-instruct:
  vllm: ">=0.23"
  memory: 5
  miniature:
    config:
      architectures: [Phi3ForCausalLM]
      model_type: phi3
      num_hidden_layers: 2
      hidden_size: 3072
      intermediate_size: 8192
      num_attention_heads: 24
      num_key_value_heads: 8
      partial_rotary_factor: 0.75
      tie_word_embeddings: true
      max_position_embeddings: 131072

Qwen/Qwen2.5-VL-7B-Instruct:
  vllm: ">=0.23"
  memory: 5
  arguments: *qwen-arguments
  miniature:
    <<: *qwen-pictures
    processor:
      {processor_class: Qwen2_5_VLProcessor, image_processor_type: Qwen2VLImageProcessor,
       video_processor_type: Qwen2VLVideoProcessor, patch_size: 14, merge_size: 2, temporal_patch_size: 2,
       size: {shortest_edge: 28224, longest_edge: 200704}, image_mean: [0.5, 0.5, 0.5], image_std: [0.5, 0.5, 0.5]}
    config:
      <<: *qwen-tokens
      architectures: [Qwen2_5_VLForConditionalGeneration]
      model_type: qwen2_5_vl
      text_config:
        {model_type: qwen2_5_vl_text, num_hidden_layers: 2, hidden_size: 3584, intermediate_size: 18944,
         num_attention_heads: 28, num_key_value_heads: 4, max_position_embeddings: 128000, rope_theta: 1000000.0,
         rope_scaling: {rope_type: default, mrope_section: [16, 24, 24]}}
      vision_config:
        {depth: 2, fullatt_block_indexes: [1], hidden_size: 1280, intermediate_size: 3420, num_heads: 16,
         out_hidden_size: 3584, window_size: 112}

Qwen/Qwen3-VL-30B-A3B-Instruct:
  vllm: ">=0.23"
  memory: 5
  arguments: *qwen-arguments
  miniature:
    <<: *qwen-pictures
    transposed_experts: true
    config:
      <<: *qwen-tokens
      architectures: [Qwen3VLMoeForConditionalGeneration]
      model_type: qwen3_vl_moe
      text_config:
        {model_type: qwen3_vl_moe_text, num_hidden_layers: 2, num_experts: 16, num_experts_per_tok: 8,
         norm_topk_prob: true, hidden_size: 2048, intermediate_size: 6144, moe_intermediate_size: 768,
         num_attention_heads: 32, num_key_value_heads: 4, head_dim: 128, tie_word_embeddings: false,
         max_position_embeddings: 262144, rope_theta: 5000000.0,
         rope_scaling: {rope_type: default, mrope_interleaved: true, mrope_section: [24, 20, 20]}}
      vision_config:
        {depth: 2, deepstack_visual_indexes: [0], hidden_size: 1152, intermediate_size: 4304, num_heads: 16,
         out_hidden_size: 2048}

Qwen/Qwen3.5-27B:
  vllm: ">=0.23"
  memory: 6
  arguments: {<<: *qwen-arguments, dtype: bfloat16}
  miniature:
    <<: *qwen-pictures
    gains: *gated
    config:
      <<: *qwen-tokens
      architectures: [Qwen3_5ForConditionalGeneration]
      model_type: qwen3_5
      text_config:
        <<: *qwen-linear-attention
        model_type: qwen3_5_text
        hidden_size: 5120
        intermediate_size: 17408
        num_attention_heads: 24
        num_key_value_heads: 4
        linear_num_value_heads: 48
      vision_config:
        {model_type: qwen3_5, depth: 1, hidden_size: 1152, intermediate_size: 4304, num_heads: 16,
         out_hidden_size: 5120, deepstack_visual_indexes: []}

Qwen/Qwen3-Next-80B-A3B-Instruct:
  vllm: ">=0.23"
  memory: 5
  arguments: {dtype: bfloat16}
  miniature:
    gains: *gated
    config:
      <<: *qwen-linear-attention
      architectures: [Qwen3NextForCausalLM]
      model_type: qwen3_next
      num_experts: 16
      num_experts_per_tok: 10
      norm_topk_prob: true
      hidden_size: 2048
      intermediate_size: 5120
      moe_intermediate_size: 512
      shared_expert_intermediate_size: 512
      rope_parameters: {rope_type: default, rope_theta: 10000000.0, partial_rotary_factor: 0.25}

zai-org/GLM-4.5-Air:
  vllm: ">=0.23"
  memory: 5
  miniature:
    gains: {q_proj: 1.7, \.gate\.weight: 1, e_score: 3, \.experts\.down_proj: 4}
    config:
      architectures: [Glm4MoeForCausalLM]
      model_type: glm4_moe
      num_hidden_layers: 2
      first_k_dense_replace: 1
      n_routed_experts: 16
      n_shared_experts: 1
      num_experts_per_tok: 8
      n_group: 1
      topk_group: 1
      norm_topk_prob: true
      routed_scaling_factor: 1.0
      hidden_size: 4096
      intermediate_size: 10944
      moe_intermediate_size: 1408
      num_attention_heads: 96
      num_key_value_heads: 8
      head_dim: 128
      attention_bias: true
      partial_rotary_factor: 0.5
      max_position_embeddings: 131072
      rope_theta: 1000000.0

moonshotai/Kimi-K2.5:
  vllm: ">=0.30"  # The transformers of earlier ones lacks it.
  memory: 10
  arguments: {language-model-only: true}
  miniature:
    gains: {q_b_proj: 0.8, \.gate\.weight: 1, e_score: 2}
    renames: {'model\.blocks': model.layers, '^model\.mm_projector': mm_projector}
    processor:
      media_proc_cfg:
        {patch_size: 14, merge_kernel_size: 2, temporal_merge_kernel_size: 4, image_mean: [0.5, 0.5, 0.5],
         image_std: [0.5, 0.5, 0.5]}
    config:
      architectures: [KimiK25ForConditionalGeneration]
      model_type: kimi_k25
      image_token_id: 0
      tie_word_embeddings: false
      text_config:
        <<: *deepseek-v3
        n_routed_experts: 16
        n_group: 1
        topk_group: 1
        routed_scaling_factor: 2.827
        num_attention_heads: 64
        num_key_value_heads: 64
        rope_theta: 50000.0
      vision_config: {num_hidden_layers: 1}

ibm-granite/granite-4.0-h-tiny:
  vllm: ">=0.23"
  memory: 5
  miniature:
    config:
      architectures: [GraniteMoeHybridForCausalLM]
      model_type: granitemoehybrid
      num_hidden_layers: 2
      layer_types: [mamba, attention]
      num_local_experts: 16
      num_experts_per_tok: 6
      hidden_size: 1536
      intermediate_size: 512
      shared_intermediate_size: 1024
      num_attention_heads: 12
      num_key_value_heads: 4
      attention_multiplier: 0.088
      position_embedding_type: nope
      mamba_n_heads: 48
      mamba_d_head: 64
      mamba_d_state: 128
      mamba_chunk_size: 256
      max_position_embeddings: 131072

google/gemma-4-E4B-it:
  vllm: ">=0.30"  # Earlier ones demand norms that transformers does not save.
  memory: 5
  miniature:
    gains: {k_norm: 0.0625}
    config:
      architectures: [Gemma4ForCausalLM]
      model_type: gemma4_text
      num_hidden_layers: 4
      layer_types: [sliding_attention, full_attention, sliding_attention, full_attention]
      num_kv_shared_layers: 2
      hidden_size: 2560
      intermediate_size: 10240
      hidden_size_per_layer_input: 256
      vocab_size_per_layer_input: 1024
      num_attention_heads: 8
      num_key_value_heads: 2
      head_dim: 256
      global_head_dim: 512
      sliding_window: 512
      final_logit_softcapping: 30.0
      max_position_embeddings: 131072

zai-org/GLM-4.6V-Flash:
  vllm: ">=0.23"
  memory: 5
  arguments: *qwen-arguments
  miniature:
    special_tokens:
      {image_token: <|image|>, video_token: <|video|>, image_start_token: <|begin_of_image|>,
       image_end_token: <|end_of_image|>, video_start_token: <|begin_of_video|>, video_end_token: <|end_of_video|>}
    picture: <|begin_of_image|><|image|><|end_of_image|>
    processor:
      {processor_class: Glm46VProcessor, image_processor_type: Glm46VImageProcessor,
       video_processor_type: Glm46VVideoProcessor, patch_size: 14, merge_size: 2, temporal_patch_size: 2,
       size: {shortest_edge: 12544, longest_edge: 401408}, image_mean: [0.5, 0.5, 0.5], image_std: [0.5, 0.5, 0.5]}
    config:
      architectures: [Glm4vForConditionalGeneration]
      model_type: glm4v
      image_token_id: 3
      video_token_id: 4
      image_start_token_id: 5
      image_end_token_id: 6
      video_start_token_id: 7
      video_end_token_id: 8
      tie_word_embeddings: false
      text_config:
        {model_type: glm4v_text, num_hidden_layers: 2, hidden_size: 4096, intermediate_size: 13696, attention_bias: true,
         num_attention_heads: 32, num_key_value_heads: 2, max_position_embeddings: 131072,
         rope_parameters: {rope_type: default, rope_theta: 500000.0, partial_rotary_factor: 0.5, mrope_section: [8, 12, 12]}}
      vision_config: {depth: 1, hidden_size: 1536, intermediate_size: 13696, num_heads: 12, out_hidden_size: 4096}

tencent/Hy3:
  vllm: ">=0.23"
  memory: 5
  miniature:
    gains: {\.gate\.weight: 1}
    config:
      architectures: [HYV3ForCausalLM]
      model_type: hy_v3
      num_hidden_layers: 2
      first_k_dense_replace: 1
      num_experts: 16
      num_shared_experts: 1
      num_experts_per_tok: 8
      router_scaling_factor: 2.826
      route_norm: true
      qk_norm: true
      hidden_size: 4096
      intermediate_size: 13312
      expert_hidden_dim: 1536
      moe_intermediate_size: 1536
      num_attention_heads: 64
      num_key_value_heads: 8
      head_dim: 128
      max_position_embeddings: 131072
      rope_parameters: {rope_type: default, rope_theta: 11158840.0}

mistralai/Ministral-3-8B-Instruct-2512:
  vllm: ">=0.23"
  memory: 5
  miniature:
    config:
      architectures: [Ministral3ForCausalLM]
      model_type: ministral3
      num_hidden_layers: 2
      hidden_size: 4096
      intermediate_size: 14336
      num_attention_heads: 32
      num_key_value_heads: 8
      head_dim: 128
      max_position_embeddings: 16384
      rope_parameters:  # It was trained on 16 times as many, which would be slow to cross.
        {rope_type: yarn, rope_theta: 1000000.0, factor: 16.0, beta_fast: 32.0, beta_slow: 1.0, mscale: 1.0,
         mscale_all_dim: 1.0, llama_4_scaling_beta: 0.1, original_max_position_embeddings: 1024}

baidu/ERNIE-4.5-21B-A3B-PT:
  vllm: ">=0.23"
  memory: 5
  miniature:
    config:
      architectures: [Ernie4_5_MoeForCausalLM]
      model_type: ernie4_5_moe
      num_hidden_layers: 2
      moe_layer_start_index: 1
      moe_layer_end_index: 1
      moe_num_experts: 16
      moe_num_shared_experts: 2
      moe_k: 6
      hidden_size: 2560
      intermediate_size: 12288
      moe_intermediate_size: 1536
      num_attention_heads: 20
      num_key_value_heads: 4
      tie_word_embeddings: true
      max_position_embeddings: 131072
      rope_theta: 500000.0

poolside/Laguna-XS.2:
  vllm: ">=0.23"
  memory: 5
  miniature:
    config:
      architectures: [LagunaForCausalLM]
      model_type: laguna
      num_hidden_layers: 2
      layer_types: [full_attention, sliding_attention]
      mlp_layer_types: [dense, sparse]
      num_experts: 16
      num_experts_per_tok: 8
      hidden_size: 2048
      intermediate_size: 8192
      moe_intermediate_size: 512
      shared_expert_intermediate_size: 512
      num_attention_heads: 48
      num_attention_heads_per_layer: [48, 64]
      num_key_value_heads: 8
      head_dim: 128
      sliding_window: 512
      max_position_embeddings: 131072
      rope_parameters:
        full_attention: {rope_type: default, rope_theta: 500000.0, partial_rotary_factor: 0.5}
        sliding_attention: {rope_type: default, rope_theta: 10000.0, partial_rotary_factor: 1.0}
