# The default target has no MXNet. It is both the sidecar and the init container that injects the exporter.
# docker-compose.yml builds the target "demo".
FROM python:3.11.11-slim-bookworm AS build
COPY setup.py setup.cfg pyproject.toml MANIFEST.in README.md LICENSE /source/
COPY exporter /source/exporter
RUN python -m venv /opt/exporter && /opt/exporter/bin/pip install --no-cache-dir /source

FROM build AS bundle
COPY kubernetes/bundle /source/kubernetes/bundle
RUN /source/kubernetes/bundle/build /opt/bundle

FROM build AS demo
RUN apt-get update \
    && apt-get install -y --no-install-recommends libgomp1 libquadmath0 \
    && rm -rf /var/lib/apt/lists/* \
    && /opt/exporter/bin/pip install --no-cache-dir "/source[mxnet]"
ENV PATH=/opt/exporter/bin:$PATH
USER 65532:65532
ENTRYPOINT ["mxnet-exporter"]
CMD ["demo", "--host", "0.0.0.0"]

FROM python:3.11.11-slim-bookworm AS sidecar
COPY --from=build /opt/exporter /opt/exporter
COPY --from=bundle /opt/bundle /opt/bundle
ENV PATH=/opt/exporter/bin:$PATH
USER 65532:65532
EXPOSE 10042
ENTRYPOINT ["mxnet-exporter"]
CMD ["sidecar", "--spool", "/spool", "--host", "0.0.0.0"]
