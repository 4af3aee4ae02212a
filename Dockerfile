FROM python:3.11-slim AS build
ARG EXTRAS=postgres,otel
WORKDIR /source
COPY . .
RUN python -m venv /opt/antiphon \
    && /opt/antiphon/bin/pip install --no-cache-dir -c constraints.txt ".[${EXTRAS}]"

FROM python:3.11-slim
# The embedded model needs OpenMP's runtime.
RUN apt-get update && apt-get install -y --no-install-recommends libgomp1 && rm -rf /var/lib/apt/lists/*
RUN useradd --system --uid 10001 --home-dir /data antiphon && install -d -m 700 -o antiphon /data
COPY --from=build /opt/antiphon /opt/antiphon
ENV PATH=/opt/antiphon/bin:$PATH ANTIPHON_HOME=/data XDG_CACHE_HOME=/data/cache
USER 10001
VOLUME /data
EXPOSE 8700
HEALTHCHECK --start-period=60s \
    CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8700/health')"]
ENTRYPOINT ["antiphon", "serve", "--host", "0.0.0.0"]
