/** A part of a manifest, as docs/model-format.md has it. */
// biome-ignore lint/suspicious/noExplicitAny: a record's keys are checked when the model is opened
export type Json = any;
export type Numbers = ArrayLike<number> & Iterable<number>;

export interface Tensor {
  shape: number[];
  values: Numbers;
  bytes: Uint8Array;
}
export type Tensors = Record<string, Tensor>;

export interface Files {
  bytes(name: string): Uint8Array;
  json(name: string): Json;
  tensors(name: string): Tensors;
}

/** A text, and any pair. */
export type Text = string[];
export type Value = string | number | null;

export interface MemberOutput {
  logits: number[];
  remoteness?: number;
}

export interface Member {
  run(texts: Text[]): Promise<MemberOutput[]>;
  close?(): Promise<void>;
}

/** One row on its way through the stages, each of which changes it. */
export interface Scores extends MemberOutput {
  text: string;
  columns: Map<string, Value>;
  probabilities: number[];
  doubt: number;
  unscaledLogits?: number[];
  novelty?: number;
  sharpness?: number;
}
