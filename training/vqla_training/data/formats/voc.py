"""Reads Pascal VOC: an XML file for each image."""

from pathlib import Path

from lxml import etree

from vqla.errors import VqlaError
from vqla_training.data.formats.collector import Collector
from vqla_training.data.formats.folder import Folder
from vqla_training.data.formats.text import parse_box, parse_size
from vqla_training.data.labels import Dataset

PARSER = etree.XMLParser(resolve_entities=False, no_network=True, remove_comments=True, remove_pis=True)


def read_voc(path: Path) -> Dataset | None:
    folder, collector = Folder(path), Collector(path)
    documents = [(file, root) for file in folder.files(".xml") if (root := parse_xml(file)).tag == "annotation"]
    for file, root in documents:
        with collector.at(file):
            # Files are renamed more often than the names inside them are kept right.
            image = folder.image_for(file, file.stem) or folder.image_for(file, root.findtext("filename", "").strip())
            image = image or file.with_suffix(".jpg")
            if (split := folder.split_of(image, file)) is None:
                continue
            size = parse_size(root.findtext("size/width"), root.findtext("size/height"))
            frame = collector.frame(image, split, folder.video_of(image), size)
        for item in root.iterfind("object"):
            with collector.at(f"{file}, line {item.sourceline}"):
                corners = [item.findtext(f"bndbox/{name}", "") for name in ("xmin", "ymin", "xmax", "ymax")]
                attributes = {it.findtext("name", ""): it.findtext("value") for it in item.iterfind("attributes/*")}
                collector.add_shape(frame, item.findtext("name", ""), parse_box(corners), attributes)
    return collector.dataset() if documents else None


def parse_xml(path: Path) -> etree._Element:
    try:
        root = etree.fromstring(path.read_bytes().lstrip(b"\r\n"), PARSER)
    except etree.XMLSyntaxError as error:
        raise VqlaError(f"{path}, line {error.lineno}: is not XML ({error.msg}); correct or remove it") from None
    for element in root.iter(etree.Element):
        element.tag = etree.QName(element).localname.lower()
    return root
