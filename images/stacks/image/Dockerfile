# A base image that already has ROCm and torch. docs/stacks.md says what it must hold.

# Runs as the base's own user, whose home may be where torch is.
FROM base AS survey
SHELL ["/bin/sh", "-c"]
ARG BASE_PYTHON PYTHON_VERSION ROCM_VERSION TORCH_VERSION TORCHVISION_VERSION TORCHAUDIO_VERSION TRITON_VERSION
RUN --mount=target=/stack --network=none sh /stack/find-python /stack/survey_base.py /tmp/survey

FROM base AS runtime
SHELL ["/bin/sh", "-c"]
USER root
WORKDIR /
ENTRYPOINT []
HEALTHCHECK NONE
RUN --mount=from=common,target=/common --mount=type=secret,id=site --mount=type=secret,id=ca \
    --mount=target=/stack --mount=from=survey,source=/tmp/survey,target=/survey \
    "$(cat /survey/python)" -I -B /stack/adopt_base.py /survey/base.json \
 && sh /common/with-site sh /stack/install-missing runtime \
 && sh /common/fix-times
# The base's PYTHONPATH now comes after /opt/vllm's own packages, so no older vLLM can win.
ENV PATH=/opt/vllm/bin:$PATH VIRTUAL_ENV=/opt/vllm PYTHONPATH=

FROM runtime AS toolchain
RUN --mount=from=common,target=/common --mount=type=secret,id=site --mount=type=secret,id=ca \
    --mount=target=/stack --mount=from=survey,source=/tmp/survey,target=/survey \
    python -B /stack/link_toolchain.py /survey/base.json \
 && sh /common/with-site sh /stack/install-missing toolchain
ENV VLLM_TARGET_DEVICE=rocm PATH=/opt/toolchain/bin:/opt/toolchain/rocm/bin:$PATH \
    ROCM_PATH=/opt/toolchain/rocm ROCM_HOME=/opt/toolchain/rocm CMAKE_PREFIX_PATH=/opt/toolchain/rocm \
    CMAKE_ARGS="-DROCM_PATH=/opt/toolchain/rocm -DCMAKE_HIP_COMPILER=/opt/toolchain/llvm-bin/clang++"

# The base has its own device code, but BuildKit does not accept an empty stage as a context.
FROM runtime AS device-files
ARG AITER_GFX FLASH_ATTENTION_GFX
RUN --mount=from=common,target=/common --mount=target=/stack --network=none \
    sh /stack/refuse-components && mkdir -p /out/opt/vllm && sh /common/fix-times /out

FROM scratch AS device
COPY --from=device-files /out /
