// The fields of the two upload forms. Each has the API's `name`, so that an error can name it by its `label`.

/** A field of the multipart form. */
const part = (name, label, type, more) => ({ name, label, type, ...more });
/** A field of its `metadata`. These lie under "More settings", unless they are `main`. */
const metadata = (name, label, type, more) => ({ name, label, type, isMetadata: true, ...more });

export const UPLOAD_FIELDS = {
  model: [
    part("file", "File", "file", { main: true, help: "ONNX, or saved by XGBoost, LightGBM or CatBoost." }),
    part("name", "Name", "text", { main: true }),
    metadata("feature_names", "Feature names", "names", {
      main: true,
      help: "Only if the file lacks them. Paste list(X.columns) from training: a wrong order gives wrong curves.",
    }),
    part("sample", "Sample", "file", { help: "Rows with the source model's scores, to verify the model against." }),
    metadata("expected", "Expected scores", "names", {
      help: "The sample's column of scores, or one for each output.",
    }),
    part("sample_metadata", "How to read the sample", "json", { example: '{"decimal": ","}' }),
    part("external_data", "Weight files", "files", { help: "Such as PyTorch's .onnx.data." }),
    metadata("link", "Link", "choice", { choices: ["sigmoid", "softmax", "exp"], help: "Applied to each prediction." }),
    metadata("classes", "Class labels", "names"),
    metadata("output_tensor", "ONNX output", "text"),
    metadata("categorical", "Features whose numbers are levels", "names"),
    metadata("accepts_missing", "Features that accept missing values", "names"),
    metadata("categories", "Categories", "json", { example: '{"city": ["Paris", "Rome"]}' }),
    metadata("one_hot", "One-hot columns", "json", { example: '{"city": {"columns": ["city_Paris", "city_Rome"]}}' }),
    metadata("inputs", "Columns of each input", "json", { example: '{"numbers": ["age"], "codes": ["city"]}' }),
  ],
  dataset: [
    part("file", "File", "file", { main: true, help: "CSV or TSV (also compressed), Parquet, Feather or a workbook." }),
    part("name", "Name", "text", { main: true }),
    metadata("decimal", "Decimal mark", "choice", { choices: [".", ","] }),
    metadata("percent", "Percentages", "choice", {
      choices: ["fraction", "points"],
      help: "As a fraction, 12% is 0.12. As points, it is 12.",
    }),
    metadata("date_format", "Date format", "text", { example: "%d/%m/%Y" }),
    metadata("missing_values", "Spellings of a missing value", "names", { example: "-999" }),
    metadata("totals", "Last row is a total", "json", { choices: ["true", "false"] }),
    metadata("columns", "Column names", "names", { help: "For a file with no header." }),
    metadata("header_line", "Header line", "number"),
    metadata("delimiter", "Delimiter", "text"),
    metadata("encoding", "Encoding", "text", { example: "cp1252" }),
    metadata("sheet", "Sheet", "text", { help: "The name of a workbook's sheet." }),
    metadata("sample_rows", "Rows to keep", "number", { help: "An even draw from a large table." }),
  ],
};
