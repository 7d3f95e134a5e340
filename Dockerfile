# The default target is the image for the chart. `--target lab` adds what compose.yaml needs.

FROM python:3.11-slim AS base
RUN groupadd --gid 65532 nodeherd && useradd --uid 65532 --gid 65532 --home-dir /tmp nodeherd
ENV PATH=/opt/nodeherd/bin:$PATH PYTHONUNBUFFERED=1
ENTRYPOINT ["nodeherd"]
CMD ["--help"]

FROM base AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY shared shared
COPY services services
# The Kubernetes client's asyncio copy is a sixth of the whole, and is never imported.
RUN python -m venv --without-pip /opt/nodeherd \
 && pip --python /opt/nodeherd/bin/python install --no-cache-dir --constraint constraints.txt . \
 && rm -rf /opt/nodeherd/lib/python*/site-packages/kubernetes/aio

FROM build AS lab
ENV XDG_CACHE_HOME=/opt/cache
RUN pip --python /opt/nodeherd/bin/python install --no-cache-dir --constraint constraints.txt ".[lab]" \
 && python -c "from nodeherd_lab.servers import SERVERS, find_all; find_all(*SERVERS, 'kubectl')" \
 && ln -s /opt/cache/nodeherd/programs/kubernetes-client/bin/kubectl /usr/local/bin/ \
 && rm -r /opt/cache/nodeherd/index /opt/cache/nodeherd/packages \
 && install -d -o nodeherd -g nodeherd /lab
USER 65532:65532

FROM base
COPY --from=build /opt/nodeherd /opt/nodeherd
# A number, so that the kubelet can tell that it is not root.
USER 65532:65532
