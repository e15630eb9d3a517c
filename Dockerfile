FROM python:3.12-slim AS build
COPY pyproject.toml README.md /source/
COPY src /source/src
# pip compiles the bytecode, which a read-only file system could not cache later.
RUN python -m venv /opt/muster && /opt/muster/bin/pip install --no-cache-dir /source

FROM python:3.12-slim
COPY --from=build /opt/muster /opt/muster
# It writes only to $TMPDIR, so the rest may be read-only.
USER 65532:65532
ENTRYPOINT ["/opt/muster/bin/muster"]
CMD ["controller"]
