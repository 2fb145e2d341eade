# Build from the repository's root: docker build -f deploy/Dockerfile -t visitor-stitch .
FROM python:3.12-slim AS build
COPY pyproject.toml README.md /source/
COPY stitch_core /source/stitch_core
COPY streams /source/streams
COPY dbt /source/dbt
RUN python -m venv /opt/stitch && /opt/stitch/bin/pip install --no-cache-dir '/source[cloud,msk,schemas]'
COPY deploy/entrypoint.sh /opt/stitch/bin/entrypoint
RUN PATH=/opt/stitch/bin:$PATH NUMBA_CACHE_DIR=/opt/compiled entrypoint compile \
 && date +%s%N > /opt/compiled/build && chmod -R a+rX /opt/compiled

FROM python:3.12-slim
COPY --from=build /opt/stitch /opt/stitch
COPY --from=build /opt/compiled /opt/compiled
RUN groupadd --gid 10001 stitch && useradd --uid 10001 --gid 10001 --no-create-home stitch \
 && install -d -o stitch -m 700 /data
# The package is read-only to this user, so numba needs another place for its compiled code.
ENV PATH=/opt/stitch/bin:$PATH STITCH_STATE_DIR=/data/state NUMBA_CACHE_DIR=/data/compiled
USER 10001:10001
VOLUME /data
WORKDIR /data
EXPOSE 6066
ENTRYPOINT ["entrypoint"]
CMD ["worker"]
