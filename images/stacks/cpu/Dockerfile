# vLLM's CPU back end, for rehearsing patches and the gate without a GPU.
# docs/recipes.md describes the stages that every stack provides.

FROM base AS installers
RUN --mount=from=common,target=/common --mount=type=secret,id=site --mount=type=secret,id=ca \
    sh /common/with-site sh /common/apt-install ca-certificates python3-venv \
 && python3 -m venv /installers \
 && sh /common/with-site /installers/bin/pip install --quiet py-rattler==0.30.0 uv==0.13.15

# PyPI's torch is a CUDA build whose CMake files demand CUDA, so torch comes from conda-forge.
FROM installers AS torch
RUN --mount=from=common,target=/common --mount=type=secret,id=site --mount=type=secret,id=ca \
    --mount=source=install_conda.py,target=/install_conda.py --mount=from=pins,target=/pins \
    --mount=type=cache,id=rocm-images-conda,target=/root/.cache/rattler,sharing=locked \
    sh /common/with-site /installers/bin/python /install_conda.py /opt/vllm /pins/conda.txt \
 && find /opt/vllm -name __pycache__ -prune -exec rm -rf {} + \
 && ln -sf libgomp.so.1 /opt/vllm/lib/libgomp.so \
 && sh /common/compile-bytecode /opt/vllm/lib \
 && sh /common/fix-times /opt

FROM base AS runtime
RUN --mount=from=common,target=/common --mount=type=secret,id=site --mount=type=secret,id=ca \
    sh /common/with-site sh /common/apt-install ca-certificates g++ libdnnl3.6 libnuma1 \
 && sh /common/fix-times
COPY --from=torch /opt /opt
ENV PATH=/opt/vllm/bin:$PATH

FROM runtime AS toolchain
RUN --mount=from=common,target=/common --mount=type=secret,id=site --mount=type=secret,id=ca \
    --mount=source=fetch-onednn,target=/fetch-onednn \
    sh /common/with-site sh /common/apt-install ccache cmake ninja-build libdnnl-dev libnuma-dev xz-utils \
 && sh /common/with-site sh /fetch-onednn
COPY --from=installers /installers/bin/uv /opt/toolchain/uv
COPY after-compile /opt/toolchain/after-compile
ENV VLLM_TARGET_DEVICE=cpu CMAKE_PREFIX_PATH=/opt/vllm FETCHCONTENT_SOURCE_DIR_ONEDNN=/opt/onednn
# ccache then takes a file's headers from the compile itself, and does not preprocess it first.
ENV CCACHE_DEPEND=1

# No device packages, but BuildKit does not accept an empty stage as a context.
FROM scratch AS device
WORKDIR /opt
