export type Label = string | number | boolean;
export type Cell = string | number | boolean | null | undefined;
/** A text, a text and its pair, or an object with `text` and the feature columns. Other keys are ignored. */
export type Row = string | [string, string] | { [column: string]: unknown };

export interface RankedLabel {
  label: Label;
  score: number;
  /** For a multi-label model: the score from which this label is given. */
  threshold?: number;
}

/** What `textclf predict` prints for a row. A multi-label model gives `labels` and `scores`. */
export interface Prediction {
  /** Null if it is withheld. */
  label?: Label | null;
  score?: number;
  labels?: Label[] | null;
  scores?: number[];
  /** Why the answer is not the likeliest label. */
  reason?: string;
  expected?: number;
  path?: RankedLabel[];
  top?: RankedLabel[];
  /** For several targets, this is the only key: each one's own prediction, by its name. */
  targets?: Record<string, Prediction>;
}

export interface ClassifyOptions {
  /** Above 1, also list so many of the likeliest labels, as `top`. */
  topK?: number;
  /** Withhold the answers that are too unsure for this precision. */
  minPrecision?: number;
}

export interface Model {
  readonly labels: Label[];
  /** If there are several, each one's labels by its name. `labels` is then empty. */
  readonly targets: Record<string, Label[]> | null;
  readonly takesPairs: boolean;
  /** The names of the feature columns. */
  readonly columns: string[];
  classify(rows: Row[], options?: ClassifyOptions): Promise<Prediction[]>;
  /** Frees the networks' memory, and ends any worker. */
  close(): Promise<void>;
}

export interface LoadOptions {
  /** Called with the bytes so far, and with those of all files as far as the server has told. */
  onProgress?: (progress: { loaded: number; total: number }) => void;
  /** In a browser: run the model in a Web Worker, so that the page stays responsive. */
  worker?: boolean;
}

/** Opens a model folder, by its path in Node or by its URL. */
export function load(folder: string | URL, options?: LoadOptions): Promise<Model>;

/** A model that cannot be opened, or rows that it cannot read. */
export class TextclfError extends Error {}
