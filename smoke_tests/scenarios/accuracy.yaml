format: 1
description: GSM8K, as lm-evaluation-harness scores it.

servers:
  - {model: HuggingFaceTB/SmolLM2-1.7B-Instruct, memory: 6, cache: 1.75}

traffic:
  - &gsm8k
    only: [gpu, endpoint]
    # With -S, Python sees these packages and none of the image's.
    command: ["{python}", -S, -m, lm_eval, --tasks=gsm8k, --num_fewshot=0, --apply_chat_template,
              --model=local-chat-completions, "--output_path={output}", --limit=500,
              "--model_args=model={model},base_url={url}/v1/chat/completions,num_concurrent=32,timeout=1800"]
    packages: ["lm-eval[api]==0.4.13"]
    datasets: [openai/gsm8k]
    expect:
      figures:
        gsm8k: {path: &score [results, gsm8k, "exact_match,flexible-extract"], least: 0.2, least_ratio: 0.85}
  # So few questions tell only a model that works from one that does not.
  - <<: *gsm8k
    only: cpu
    command: ["{python}", -S, -m, lm_eval, --tasks=gsm8k, --num_fewshot=0, --apply_chat_template,
              --model=local-chat-completions, "--output_path={output}", --limit=16,
              "--model_args=model={model},base_url={url}/v1/chat/completions,num_concurrent=16,timeout=1800"]
    expect:
      figures:
        gsm8k: {path: *score, least: 0.1}
