# The usual ways to build a vLLM image. They run the shipped recipe's scripts on the shipped stack,
# so only the arrangement differs.

FROM runtime AS dependencies
ARG SITE_PACKAGES
RUN --mount=from=common,target=/common --mount=type=secret,id=site --mount=type=secret,id=ca \
    --mount=source=install_dependencies.py,target=/install_dependencies.py \
    --mount=from=toolchain,source=/opt/toolchain/uv,target=/uv --mount=from=requirements,target=/requirements \
    --mount=type=cache,id=rocm-images-uv,target=/var/cache/uv \
    UV_CACHE_DIR=/var/cache/uv sh /common/with-site \
        /opt/vllm/bin/python /install_dependencies.py /uv /requirements/image.txt \
 && sh /common/compile-bytecode "$SITE_PACKAGES"
ENTRYPOINT ["vllm", "serve"]

# Plain: the patched source goes into one step, which compiles and packages it.
FROM toolchain AS whole
ARG EXTENSIONS SITE_PACKAGES VLLM_VERSION
RUN --mount=from=common,target=/common --mount=type=secret,id=site --mount=type=secret,id=ca \
    --mount=target=/recipe --mount=from=source,target=/src,rw --mount=from=package-files,target=/package-files \
    --mount=type=tmpfs,target=/ccache --mount=type=tmpfs,target=/compile-slot \
    --mount=type=cache,id=rocm-images-uv,target=/root/.cache/uv \
    touch /tmp/ccache.log \
 && CCACHE_DISABLE=1 sh /common/with-site sh /common/limit-compile sh /recipe/compile-kernels \
 && sh /common/with-site sh /recipe/install-package

FROM dependencies AS plain
COPY --link --from=whole /out/kernels /
COPY --link --from=whole /out/opt /opt

# Two-step: the kernels see only their own sources and have ccache. Packaging sees everything.
FROM toolchain AS kernels
ARG EXTENSIONS SITE_PACKAGES
RUN --mount=from=common,target=/common --mount=type=secret,id=site \
    --mount=target=/recipe --mount=from=kernel-source,target=/src,rw \
    --mount=type=cache,id=two-step-ccache,target=/ccache --mount=type=tmpfs,target=/compile-slot \
    sh /common/with-site sh /common/limit-compile sh /recipe/compile-kernels

FROM toolchain AS repackaged
ARG SITE_PACKAGES VLLM_VERSION
RUN --mount=from=common,target=/common --mount=type=secret,id=site --mount=type=secret,id=ca \
    --mount=target=/recipe --mount=from=source,target=/src,rw --mount=from=package-files,target=/package-files \
    --mount=type=cache,id=rocm-images-uv,target=/root/.cache/uv \
    sh /common/with-site sh /recipe/install-package

FROM dependencies AS two-step
COPY --link --from=kernels /out/kernels /
COPY --link --from=repackaged /out/opt /opt
