# Serves a model folder from the slim install. docs/deployment.md has the commands.
FROM python:3.11-slim AS build
COPY . /source
RUN python -m venv /opt/textclf \
    && /opt/textclf/bin/pip install --no-cache-dir --constraint /source/constraints.txt "/source/slim[serve]"

FROM python:3.11-slim
COPY --from=build /opt/textclf /opt/textclf
USER 65534:65534
EXPOSE 8000
# It starts only with TEXTCLF_TOKEN set, or with --no-token after the image's name.
ENTRYPOINT ["/opt/textclf/bin/textclf", "serve", "/model", "--host", "0.0.0.0"]
