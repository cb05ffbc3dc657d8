#!/usr/bin/env bash
# `go build` as every published or measured binary is built: build.sh -o FILE PACKAGE
#
# gRPC's trace page uses templates, with which the linker must keep every exported method. Without it
# the binary is a quarter smaller, and each role takes less memory.
CGO_ENABLED=0 exec go build -tags=grpcnotrace -ldflags='-s -w' "$@"
