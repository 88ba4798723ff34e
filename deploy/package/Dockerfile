# For GoReleaser, which has built the binary. The Dockerfile at the top builds the same image from source.
FROM scratch
COPY bin/ca-certificates.crt /etc/ssl/certs/
COPY rouse /rouse
USER 65532:65532
ENTRYPOINT ["/rouse"]
