// Stored studies depend on these hashes: a change makes their runs stale and orphans their checkpoints.
import { expect, test } from "vitest";
import { datasetDigestsSerializer, modelRecordSerializer } from "../../main/classify/classify-serializers.ts";
import { computeDatasetDigests } from "../../main/classify/dataset.ts";
import { computeModelKey } from "../../main/classify/spec.ts";
import storedModels from "../fixtures/golden/model-record.v1.json" with { type: "json" };

test("released models keep their keys", () => {
  const specs = storedModels.map((stored) => modelRecordSerializer.deserialize(stored).spec);
  expect(Object.fromEntries(specs.map((spec) => [spec.family, computeModelKey(spec)]))).toEqual({
    svm: "ae958f919690ef8a9384a5f407d591d166af4b5f49557f7bfb3d9a8307857612",
    logistic: "c08e85ca4ff48ba4e220d2b28f50511c72a6ae2a1b06acf34c3aff720b3fcb10",
    history: "2a9649aca6aadd71655d2bae272bce1d43c39a5bed74155935f5bf1b4510c0ad",
    combined: "e8a5ae359a9c0ec2f21cee3cda1270de60dd677d5e1a6f66999537ded20d338b",
    encoder: "75d53e7e4503e2afa8193f6441d62a2e0fbe712faec086cfd2078fc5688f524d",
  });
});

test("a dataset keeps its digests", () => {
  const digests = computeDatasetDigests([
    { note_id: "n1", patient_id: "p1", body_id: 1, label: 1, split: "train", fields_digest: "0123456789abcdef" },
    { note_id: "n2", patient_id: "p2", body_id: 2, label: 0, split: "dev", fields_digest: null },
    { note_id: "n3", patient_id: "p3", body_id: 3, label: 0, split: "test", fields_digest: "fedcba9876543210" },
  ]);
  expect(datasetDigestsSerializer.serialize(digests)).toEqual({
    size: 3,
    learnt: {
      notes: "0423a55e2bc5af89a80101517765fb0d2cfbe8ab8f38bd6e66f0a1e9cf455416",
      fields: "b11f22578734118920c0f2a034250e5093edcd5e4fe5dc7f45efe88bbbc3e13a",
    },
    tested: {
      notes: "dac249c4f65f18a37a295511925914dc5617cb170aed1b44b43eba4d781e5e4c",
      fields: "d01ed3b2e1a7df967c0a4e5c1487e131249094aad2745fd0035a18f70404e1a8",
    },
  });
});
