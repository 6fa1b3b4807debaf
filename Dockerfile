ARG BASE=python:3.13-slim

FROM ${BASE} AS build
RUN python3 -m venv /opt/bpserve
WORKDIR /source
COPY requirements requirements
RUN /opt/bpserve/bin/pip install --no-cache-dir -r requirements/run.txt
COPY . .
RUN /opt/bpserve/bin/pip install --no-cache-dir --no-deps .

FROM ${BASE}
RUN useradd --uid 10001 --no-create-home bpserve && install -d -o bpserve -m 700 /data
COPY --from=build /opt/bpserve /opt/bpserve
ENV PATH=/opt/bpserve/bin:/usr/local/bin:/usr/bin:/bin \
    BPSERVE_HOST=0.0.0.0 \
    BPSERVE_DATA_DIR=/data \
    HF_HOME=/data/huggingface
USER 10001
WORKDIR /data
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=15s --timeout=5s --start-period=20s \
    CMD ["python3", "-c", "import http.client, os; c = http.client.HTTPConnection('127.0.0.1', int(next(p for p in (os.getenv('BPSERVE_PORT', ''), os.getenv('PORT', ''), '8000') if p.isdecimal()))); c.request('GET', '/healthz'); assert c.getresponse().status == 200"]
STOPSIGNAL SIGTERM
ENTRYPOINT ["bpserve"]
CMD ["serve"]
