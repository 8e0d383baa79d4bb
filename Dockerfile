FROM python:3.13-slim AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY service service
RUN python -m venv /opt/effectd \
    && /opt/effectd/bin/pip install --no-cache-dir --constraint constraints.txt '.[celery]'

FROM python:3.13-slim
RUN useradd --system --uid 10001 --create-home effectd \
    && install -d -o effectd -g effectd /data
COPY --from=build /opt/effectd /opt/effectd
ENV PATH=/opt/effectd/bin:$PATH \
    EFFECTD_STORAGE=/data \
    NUMBA_CACHE_DIR=/home/effectd/kernels \
    ORT_DISABLE_TELEMETRY=1
USER 10001
# Compiles the kernels now. On another kind of CPU they are compiled again at the first start.
RUN python -c "from effectd.execution.worker.process import compile_kernels; compile_kernels()"
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s \
    CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/health/ready', timeout=4)"]
ENTRYPOINT ["effectd"]
CMD ["serve", "--host", "0.0.0.0"]
