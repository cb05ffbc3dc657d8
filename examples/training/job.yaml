# The script stands in for a training program: it "learns" one shard at a time, and saves after each.
apiVersion: batch/v1
kind: Job
metadata:
  name: train
  namespace: default
spec:
  podReplacementPolicy: Failed # never two writers at once
  template:
    spec:
      restartPolicy: Never
      securityContext: # on OpenShift, leave this out: each pod is given a user
        runAsUser: 1000
      containers:
        - name: train
          image: docker.io/library/busybox:1.37
          command: [sh, -ec]
          args:
            - |
              cd /checkpoints
              : > /tmp/model
              if ls | grep -qx model; then cp model /tmp/model; fi
              learned=$(wc -l < /tmp/model)
              echo "Starting after $learned shards"
              for shard in $(ls /dataset | tail -n +$((learned + 1))); do
                md5sum "/dataset/$shard" >> /tmp/model
                sleep 1
                cp /tmp/model model.tmp # stored once cp has ended well
                mv model.tmp model      # so model is always a whole checkpoint
                echo "Saved after $shard"
              done
          volumeMounts:
            - {name: dataset, mountPath: /dataset, readOnly: true}
            - {name: checkpoints, mountPath: /checkpoints}
      volumes:
        - name: dataset
          persistentVolumeClaim: {claimName: dataset, readOnly: true}
        - name: checkpoints
          persistentVolumeClaim: {claimName: checkpoints}
