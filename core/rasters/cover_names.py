"""The names of land covers in the main languages, and their conventional colours.

A word also stands for its plural. A `*` stands for any letters, and a `_` for a space. A word that
starts with `~` is vague, and counts only in a name that has no other.
"""

from typing import NamedTuple


class Cover(NamedTuple):
    """`head_last` has the words of languages in which "urban trees" are trees, and `head_first`
    those of languages in which "bosque urbano" is forest. A cover may be a `kind_of` another.
    """

    colour: str
    head_last: str
    head_first: str = ""
    kind_of: str = ""


NEGATIONS = "non no not nao nicht kein keine ohne niet geen sin sem sans senza without"
NEGATIONS += " не без bukan tidak tanpa غير بدون"
NEGATING_PREFIXES = "non nicht niet un не без 非 无 無"
CONJUNCTIONS = "and or with in on of near y con et ou avec com und oder mit met и или с dan dengan"
NEGATED_COLOUR = "#e3dcc8"

COVERS = {
    "water": Cover(
        "#2f7ed8",
        "water waterbod* waterway *water wateren lake river stream pond reservoir canal lagoon "
        "*wasser *gewässer wasserfläche see fluss flüsse teich rivier meren вод водоем* водн* "
        "водохранилищ* рек озер пруд 水 水体 水體 水域 水面 河 川 湖 池 水库 woda wody pool 수역 "
        "물 पानी",
        "agua água eau eaux acqua acque lago lac río rivière fleuve fiume fiumi laghi laguna "
        "embalse étang hídric* ~air perairan badan_air tubuh_air sungai danau waduk ماء مياه "
        "مائية نهر بحيرة nước",
    ),
    "sea": Cover(
        "#1c4fa1",
        "sea ocean seawater deep_water meer ozean zee мор океан 海 海洋",
        "mar mer océano laut بحر",
        "water",
    ),
    "forest": Cover(
        "#188039",
        "*forest forested forestry forestland tree treecover wood woodland ~woody ~canopy jungle "
        "~plantation *wald *wälder *waldfläche forst *baum *bäume gehölz bos *bos *bossen boom "
        "bomen лес лесн* дерев деревья древесн* 林 森 树 樹 乔木 lasy orman skog 산림 숲 वन जंगल",
        "bosque forêt floresta foresta foreste forestal forestier* bosco boschi bois selva mata "
        "árbol arbolado arbre árvore albero alberi hutan pohon غابة غابات أشجار rừng",
    ),
    "conifers": Cover(
        "#004b2a",
        "conifer* evergreen needleleaf* needleleaved pine spruce fir nadel* fichte* kiefer* "
        "naald* хвойн* сосн* 针叶 針葉 常绿 常緑",
        "conífer* résineux pino pinar pinhal aghifoglie صنوبر",
        "forest",
    ),
    "broadleaves": Cover(
        "#5cb82e",
        "deciduous broadlea* broad_leaved hardwood oak beech birch laub* buche eiche loof* "
        "листвен* 阔叶 闊葉 広葉 落叶 落葉",
        "feuillu frondosa folhosa latifoli* latifogli* caducifoli*",
        "forest",
    ),
    "mangroves": Cover(
        "#0a8466",
        "mangrove* мангр* 红树林 紅樹林 マングローブ",
        "manglar mangue manguezal mangrovi* bakau مانغروف",
        "forest",
    ),
    "shrubs": Cover(
        "#a9a347",
        "shrub* schrub* scrub* bush bushland heath heathland moor_and_heathland chaparral thicket "
        "*strauch sträucher gebüsch *heide struik* struweel кустарник* 灌木 灌丛 灌木林 低木",
        "matorral arbust* maquis garrigue lande broussaille macchia cespugli* caatinga semak "
        "belukar شجيرات",
    ),
    "grass": Cover(
        "#aad964",
        "grass grassland meadow pasture rangeland lawn ~herbaceous prairie steppe savanna "
        "savannah hay turf gras grasland *wiese *weide *grünland *rasen weiland луг пастбищ* трав "
        "травян* степ 草 牧场 牧場 łąka 초지",
        "pasto pastizal pradera prado césped herbazal sabana savane pelouse herbe pâturage "
        "pastagem pastagens grama gramínea cerrado prato prati prateri* pascolo pascoli rumput "
        "مراعي عشب أعشاب حشائش",
    ),
    "vegetation": Cover(
        "#75ce70",
        "~vegetation ~vegetated ~veg ~green ~greenspace ~park ~garden ~vegetatie ~растительн* "
        "~植被 ~植生 ~绿地 ~緑地",
        "~vegetación ~vegetação ~vegetazione ~vegetasi ~نباتات ~نباتي",
    ),
    "crops": Cover(
        "#f0c93c",
        "crop cropland agricultur* agri farm farmland arable cultivated ~field corn maize wheat "
        "soy soybean barley oat rye cotton sunflower rapeseed canola sugarcane beet potato "
        "alfalfa sorghum millet cereal rice paddy paddies acker* ~feld ~felder landwirtschaft* "
        "*weizen mais *gerste roggen hafer *raps *rübe kartoffel getreide akker* landbouw* "
        "bouwland tarwe пашн* ~пол сельхоз* сельскохоз* посев* пшениц* кукуруз* рис 耕地 农 農 田 "
        "水田 畑 作物 旱地 稻 稲 麦 玉米 大豆 棉花 uprawy tarım 농경지 कृषि",
        "cultivo culture cultura coltur* coltiv* agrícol* lavoura seminativ* ~campo ~champ maíz "
        "milho trigo blé grano frumento soja soia cebada orge colza girasol tournesol algodón "
        "algodão caña cana arroz arrozal riz rizière riso risaia risaie sawah pertanian ladang "
        "tegalan padi jagung زراعة زراعية محاصيل قمح",
    ),
    "orchards": Cover(
        "#cb9224",
        "orchard vineyard vine fruit_tree olive oil_palm obst* weinberg boomgaard wijngaard сад "
        "виноградник* 果园 果樹園 园地",
        "huerto frutal viñedo olivar verger vigne vignoble pomar vinha frutteto frutteti vigneto "
        "vigneti oliveto oliveti kebun perkebunan sawit بساتين",
        "crops",
    ),
    "wetland": Cover(
        "#48c2b7",
        "wetland *marsh marshland swamp bog fen peat peatland mire reed reedbed "
        "flooded_vegetation feuchtgebiet *moor sumpf sümpfe moeras* veen болот* водно_болотн* "
        "湿地 濕地 湿原 沼 습지",
        "humedal pantano pantanal marisma ciénaga marais humide tourbière úmida húmida brejo "
        "palude paludi umida umide rawa lahan_basah gambut رطبة مستنقع مستنقعات",
    ),
    "built": Cover(
        "#e2212b",
        "~urban built builtup building developed settlement city cities town village ~residential "
        "house housing roof rooftop impervious ~artificial ~industrial ~commercial *siedlung* "
        "*stadt *gebäude bebau* versiegel* bebouw* gebouw stad ~stedelijk застро* город ~городск* "
        "здани* населенн* 建 城市 城镇 城区 都市 市街 居民 住宅 不透水 不透水面 zabudowa yerleşim "
        "시가지",
        "~urbano ~urbana ~urbain ~urbane urbaniz* urbanis* ciudad cidade città ville bâti "
        "bâtiment edific* construid* construcción construção asentamiento artificialisé "
        "permukiman pemukiman bangunan terbangun ~kota ~perkotaan عمران عمرانية ~حضرية مباني "
        "مبنية سكنية",
    ),
    "roads": Cover(
        "#55555c",
        "road highway street asphalt pavement paved railway parking runway transport* *straße "
        "verkehr* weg wegen дорог 路 交通",
        "carretera camino vía route voirie estrada rodovia strada strade asfalto jalan طريق طرق",
    ),
    "bare": Cover(
        "#b5855d",
        "~bare bareland baresoil bare_field barren soil ~ground dirt fallow mud ~cleared clearcut "
        "clearing deforest* unvegetated quarry mine mining *boden *böden brache kahlschlag "
        "vegetationslos* bodem ~kale почв* грунт пустош* вырубк* 裸 土壤 荒地 未利用 나지",
        "suelo sol solo suolo ~desnudo ~nu ~nudo ~exposto barbecho jachère pousio terbuka "
        "lahan_kosong tanah_kosong ~tanah تربة جرداء قاحلة",
    ),
    "sand": Cover(
        "#f3e3b0",
        "sand beach dune desert sediment *strand düne wüste zand duin песок пески песчан* пляж "
        "пустын* 沙 砂 海滩 海灘",
        "arena playa duna desierto sable plage areia praia deserto sabbia spiaggia spiagge pasir "
        "pantai gurun رمل رمال رملية صحراء",
    ),
    "rock": Cover(
        "#98938e",
        "rock bedrock stone gravel scree concrete fels* gestein rots скал камн* 岩 水泥",
        "roca roquedo roche rocher rocha roccia rocce batu batuan صخور",
    ),
    "snow": Cover(
        "#cfe3f5",
        "snow ice glacier schnee eis gletscher sneeuw ijs снег лед льды ледник 雪 冰 氷 冰川 氷河",
        "nieve hielo glaciar neige glace neve gelo geleira ghiacci* salju ثلج ثلوج جليد",
    ),
    "cloud": Cover(
        "#ffffff",
        "cloud cirrus wolk облак облачн* 云 雲",
        "nube nubi nuage nuvem nuvens nuvola nuvole awan سحب غيوم",
    ),
    "shadow": Cover(
        "#26262e",
        "shadow shade *schatten *schaduw тен 影",
        "sombra ombre ombra bayangan ظل ظلال",
    ),
    "burnt": Cover(
        "#521b0c",
        "burn burnt burned fire wildfire *brand brandfläche verbrand* гар пожар 火烧 过火 焼",
        "quemad* incendi* brûlé* queimad* bruciat* terbakar محروقة حرائق",
    ),
}
