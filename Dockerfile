FROM python:3.11-slim

COPY . /opt/abgate
RUN pip install --no-cache-dir --constraint /opt/abgate/constraints.txt '/opt/abgate[postgres,s3]' \
    && useradd --create-home abgate \
    && install -d -o abgate -m 700 /state

USER abgate
WORKDIR /state
