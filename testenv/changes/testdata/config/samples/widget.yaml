apiVersion: example.com/v1
kind: Widget
metadata: {name: a}
spec: {image: "web:1", password: open-sesame-7}
