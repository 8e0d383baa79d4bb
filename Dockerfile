FROM python:3.14-slim AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY service service
RUN python -m venv /opt/effectd \
    && /opt/effectd/bin/pip install --no-cache-dir --constraint constraints.txt '.[celery]'

FROM python:3.14-slim
# The fonts are for labels in PNG charts. Group 0 may write, as an arbitrary user id is given that group.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends fonts-noto-core fonts-wqy-microhei \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --system --uid 10001 --create-home effectd \
    && install -d -o effectd -g 0 -m 770 /data /var/cache/effectd
COPY --from=build /opt/effectd /opt/effectd
ENV PATH=/opt/effectd/bin:$PATH \
    EFFECTD_STORAGE=/data \
    NUMBA_CACHE_DIR=/var/cache/effectd \
    ORT_DISABLE_TELEMETRY=1
USER 10001
# Compiles the kernels now. On another kind of CPU they are compiled again at the first start.
RUN python -c "from effectd.execution.worker.process import compile_kernels; compile_kernels()" \
    && chmod -R a+rwX /var/cache/effectd/*
# numba reads a cache only where it can write, so the kernels are a volume too.
VOLUME /data /var/cache/effectd
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s \
    CMD ["python", "-c", "from urllib.request import ProxyHandler, build_opener; build_opener(ProxyHandler({})).open('http://127.0.0.1:8000/health/ready', timeout=4)"]
ENTRYPOINT ["effectd"]
CMD ["serve", "--host", "0.0.0.0"]
