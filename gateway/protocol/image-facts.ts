/** The variable in which an engine tells the executor, as JSON, what it could not otherwise know of the image. */
export const IMAGE_FACTS = "FUMEHOOD_IMAGE";
export interface ImageFacts {
  /** The image's variables that would have changed how the executor itself runs. They are for commands alone. */
  withheld: Record<string, string>;
  /** The image's own volumes, which count against the disk limit. */
  volumes: string[];
}
