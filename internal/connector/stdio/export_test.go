package stdio

const PipeSize = pipeSize
