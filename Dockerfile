FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags='-s -w' -o /out/culvert ./cmd/culvert \
 && mkdir -p /out/data /out/secrets/broker /out/secrets/relay /out/secrets/redis /out/secrets/game

FROM scratch
# For a broker or a Redis whose certificate an authority signed.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/culvert /usr/local/bin/culvert
# A new volume takes the owner of the directory that it is mounted on.
COPY --from=build --chown=65532:65532 /out/data /data
COPY --from=build --chown=65532:65532 /out/secrets /secrets
ENV PATH=/usr/local/bin CULVERT_DATA_DIR=/data
USER 65532:65532
EXPOSE 7700/tcp 7770/udp 7770/tcp 7771/tcp 7772/udp 7772/tcp
ENTRYPOINT ["culvert"]
