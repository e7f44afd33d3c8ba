# The shape of each model that a GPU scenario serves, as its config.json gives it. Not all of them
# can be downloaded everywhere. Two layers are enough to construct every kind that a model has.

Qwen/Qwen3-1.7B:
  architectures: [Qwen3ForCausalLM]
  model_type: qwen3
  torch_dtype: bfloat16
  num_hidden_layers: 2
  hidden_size: 2048
  intermediate_size: 6144
  num_attention_heads: 16
  num_key_value_heads: 8
  head_dim: 128
  max_position_embeddings: 40960
  rope_theta: 1000000
  tie_word_embeddings: true
  vocab_size: 151936

HuggingFaceTB/SmolLM2-1.7B-Instruct:
  architectures: [LlamaForCausalLM]
  model_type: llama
  torch_dtype: bfloat16
  num_hidden_layers: 2
  hidden_size: 2048
  intermediate_size: 8192
  num_attention_heads: 32
  num_key_value_heads: 32
  max_position_embeddings: 8192
  rope_theta: 130000
  tie_word_embeddings: true
  vocab_size: 49152

deepseek-ai/DeepSeek-V2-Lite-Chat:
  architectures: [DeepseekV2ForCausalLM]
  model_type: deepseek_v2
  torch_dtype: bfloat16
  num_hidden_layers: 2
  first_k_dense_replace: 1
  moe_layer_freq: 1
  hidden_size: 2048
  intermediate_size: 10944
  moe_intermediate_size: 1408
  n_routed_experts: 64
  n_shared_experts: 2
  num_experts_per_tok: 6
  n_group: 1
  topk_group: 1
  topk_method: greedy
  scoring_func: softmax
  norm_topk_prob: false
  routed_scaling_factor: 1.0
  num_attention_heads: 16
  num_key_value_heads: 16
  q_lora_rank: null
  kv_lora_rank: 512
  qk_nope_head_dim: 128
  qk_rope_head_dim: 64
  v_head_dim: 128
  max_position_embeddings: 163840
  rope_theta: 10000
  rope_scaling:
    {type: yarn, factor: 40, original_max_position_embeddings: 4096, beta_fast: 32, beta_slow: 1,
     mscale: 0.707, mscale_all_dim: 0.707}
  vocab_size: 102400
